"""Lint's content rules on an installation, where the machine is known and some faults are idle."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import structs

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.loading import dangling_links
from rocmpack.lint.runner import RULES, rules_of
from rocmpack.system.process import Process
from rocmpack.tree.paths import PREFIX, installed, within

# Lint holds these against any Arch or Fedora. Here missing-library and unmet-symbol hold them
# against the machine itself.
_ANSWERED_BY_THE_MACHINE = ("unresolved-soname", "symbol-version-too-new")
CONTENT_RULES = tuple(
    rule.id for rule in rules_of("contents") if rule.id not in _ANSWERED_BY_THE_MACHINE
)
# Lint's own speak to a packager, who has a recipe.
_HINTS = {
    "build-host-runpath": "see to it that only root can create that directory",
    "damaged-binary": "install the file again, and keep strip and patchelf away from it",
    "dangling-link": "install what it leads to, or remove the link",
    "executable-stack": "clear the flag, as patchelf --clear-execstack does, or use a later ROCm",
    "inherited-rpath": "for an application that uses it directly, set LD_LIBRARY_PATH",
    "missing-bare-link": "install the development package that has it, or make the link",
    "mixed-releases": "remove what is left of the other release, and install this one again",
    "unresolved-dlopen": "install the package that has it, if you want that feature",
    "unresolved-interpreter": "install that interpreter, if you want these programs",
}
_LOADED_OR_LINKED = re.compile(r"\.so\b|\.bc$|ld\.lld$")
_REFUSES_EXECUTABLE_STACKS = "GLIBC_2.41"


def content_findings(
    contents: Contents, installation: Installation, linker: Linker
) -> Iterator[Finding]:
    circumstances = _Circumstances(contents, installation, linker)
    for name in CONTENT_RULES:
        for finding in RULES[name].findings(contents, installation.where):
            if circumstances.is_beside_the_point(finding):
                continue
            severity = "warning" if circumstances.is_idle(finding) else finding.severity
            yield structs.replace(finding, severity=severity, hint=_HINTS.get(name, finding.hint))


def is_known_to_the_system(installation: Installation) -> bool:
    """Whoever uses a bundle, or a prefix in a place of its own, tells the loader of it."""
    if installation.layout == "prefix":
        return installation.prefix.startswith(PREFIX)
    return installation.layout == "distro"


class _Circumstances:
    def __init__(self, contents: Contents, installation: Installation, linker: Linker) -> None:
        self._contents = contents
        self._installation = installation
        self._machine = installation.tree
        self._linker = linker

    def is_beside_the_point(self, finding: Finding) -> bool:
        match finding.rule:
            case "missing-bare-link" | "unresolved-dlopen":
                return finding.subject in self._linker.found.libraries  # it is an error there
            case "no-loader-entry":
                return not is_known_to_the_system(self._installation)
            case "dead-loader-entry":
                return self._is_another_softwares(finding.subject)
            case "missing-licence":
                return self._installation.layout != "prefix"
        return False

    def is_idle(self, finding: Finding) -> bool:
        """Whether a fault does no harm here, or none to the applications that were named."""
        workload = self._contents.workload
        match finding.rule:
            case "executable-stack":
                return self._accepts_executable_stacks
            case "dangling-link":
                return installed(finding.subject) not in self._harmful_links
            case "no-loader-entry":
                searched = map(self._machine.resolve, self._contents.library_path)
                return self._machine.resolve(installed(finding.subject)) in searched
            case "unresolved-interpreter":
                return workload is not None and workload.has_applications
        return False

    def _is_another_softwares(self, directory: str) -> bool:
        """The rule sees only this ROCm's files."""
        if not directory.startswith(PREFIX):
            return True
        is_ours = within(self._machine.route(directory).end, self._installation.prefix)
        return not is_ours and bool(self._machine.glob(f"{directory}/lib*.so*"))

    @cached_property
    def _accepts_executable_stacks(self) -> bool:
        libc = self._linker.find("libc.so.6", Process(self._linker.loader), None)
        return libc is None or _REFUSES_EXECUTABLE_STACKS not in libc.symbols.versions_defined

    @cached_property
    def _harmful_links(self) -> set[str]:
        """The first link of each group that has a library, bitcode or the linker among it."""
        groups = dangling_links(self._contents).values()
        return {links[0] for links in groups if any(map(_LOADED_OR_LINKED.search, links))}
