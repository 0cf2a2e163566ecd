"""The rules on an installation, where the machine is known and some faults are idle."""

import re
from collections.abc import Iterator

from msgspec import structs

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.loading import dangling_links
from rocmpack.lint.runner import rules_of, run
from rocmpack.system.process import Process
from rocmpack.tree.paths import PREFIX, installed, shown, within

# Lint holds these against any Arch or Fedora. Here missing-library and unmet-symbol hold them
# against the machine itself.
_ANSWERED_BY_THE_MACHINE = ("unresolved-soname", "symbol-version-too-new")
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


def judged(contents: Contents, installation: Installation, linker: Linker) -> Iterator[Finding]:
    findings = run("installation", linker.found, installation.where)
    for rule in rules_of("contents"):
        if rule.id not in _ANSWERED_BY_THE_MACHINE:
            findings += rule.findings(contents, installation.where)
    for finding in findings:
        if not _is_beside_the_point(finding, installation, linker):
            severity = "warning" if _is_idle(finding, contents, linker) else finding.severity
            hint = _HINTS.get(finding.rule, finding.hint)
            yield structs.replace(finding, severity=severity, hint=hint)


def _is_beside_the_point(finding: Finding, installation: Installation, linker: Linker) -> bool:
    match finding.rule:
        case "missing-bare-link" | "unresolved-dlopen":
            return finding.subject in linker.found.libraries  # it is an error there
        case "no-loader-entry":
            return not installation.is_known_to_the_system
        case "dead-loader-entry":
            return _is_another_softwares(finding.subject, installation)
        case "missing-licence":
            return installation.layout != "prefix"
    return False


def _is_idle(finding: Finding, contents: Contents, linker: Linker) -> bool:
    """Whether a fault does no harm here, or none to the applications that were named."""
    match finding.rule:
        case "executable-stack":
            libc = linker.find("libc.so.6", Process(linker.loader), None)
            versions = linker.symbols_of(libc).versions_defined if libc else ()
            return _REFUSES_EXECUTABLE_STACKS not in versions
        case "dangling-link":
            groups = dangling_links(contents).values()
            links = next(links for links in groups if shown(links[0]) == finding.subject)
            return not any(map(_LOADED_OR_LINKED.search, links))
        case "no-loader-entry":
            searched = map(contents.tree.resolve, contents.library_path)
            return contents.tree.resolve(installed(finding.subject)) in searched
        case "stale-loader-cache":
            return not linker.found.cache  # it may be made on first boot
        case "unresolved-interpreter":
            return contents.workload is not None and contents.workload.has_applications
    return False


def _is_another_softwares(directory: str, installation: Installation) -> bool:
    """The rule sees only this ROCm's files."""
    if not directory.startswith(PREFIX):
        return True
    is_ours = within(installation.tree.route(directory).end, installation.prefix)
    return not is_ours and bool(installation.tree.glob(f"{directory}/lib*.so*"))
