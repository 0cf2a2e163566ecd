"""What a hand-written PKGBUILD's text shows of its packages, for the content rules to judge."""

import re
from collections.abc import Iterator

from msgspec import structs

from rocmpack.formats.bash.expand import expand_value, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.lint.contents import Contents, Origin
from rocmpack.lint.rule import Finding, Problem, Problems, rule
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.system.download import conventions, in_usual_layout
from rocmpack.system.release import read_release
from rocmpack.system.rocm import is_private_directory
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import installed
from rocmpack.tree.patterns import matches_any
from rocmpack.tree.tree import Tree, add_directories

# The content rules that find only what is there, and so cannot be misled by what the text leaves
# out. Each has the variable at whose line it is reported, unless a command made its subject.
SHOWN_BY_TEXT = {
    "broad-conflict": "conflicts",
    "loose-devel-dependency": "depends",
    "loose-sibling-dependency": "depends",
    "mixed-releases": "source",
    "prefix-is-link": "",
    "duplicate-icd": "",
}

_VARIABLE = re.compile(r"\$\w+|\$\{[^{}]*\}")
# A path under /opt that is a word or a line of its own, and so is not part of a destination.
_LISTED_DIRECTORY = re.compile(r"""(?:(?<=\s)["']?|(?<=\\n))(/opt/[^\s"'\\;|>]+)""")
_WORD = r"[^\s<>|;&]+"
_LINK = re.compile(rf"ln\s+-\w*s\w*\s+(?P<content>{_WORD})\s+(?P<path>{_WORD})")
_ECHO = re.compile(rf"echo\s+(?P<content>{_WORD})\s*>>?\s*(?P<path>{_WORD})")
PKGDIR = "<pkgdir>"


def contents_shown(facts: Handwritten) -> Contents:
    entries = {entry.path: entry for _, entry in made_by_commands(facts.pkgbuild)}
    add_directories(entries, list(entries))
    archives = [
        Origin(download.name, download.version, download.build)
        for download in facts.downloads().values()
        if not download.is_driver
    ]
    packages = list(_packages(facts.pkgbuild))
    return Contents(Tree(entries), rpms=archives, packages=packages)


def located(finding: Finding, facts: Handwritten) -> Finding:
    """A content rule's finding, at the line that shows it."""
    line = facts.line_of(SHOWN_BY_TEXT[finding.rule])
    for command_line, entry in made_by_commands(facts.pkgbuild):
        if entry.path == finding.subject:
            line = command_line
    return structs.replace(finding, line=line)


def _packages(pkgbuild: Pkgbuild) -> Iterator[Origin]:
    version = pkgbuild.first("pkgver")
    build = pkgbuild.first("pkgrel")
    for name in pkgbuild.known("pkgname") or ["the package"]:
        package = pkgbuild.of_package(name)
        requires = package.with_suffixed("depends")
        conflicts = tuple(filter(is_known, package.with_suffixed("conflicts")))
        is_told = version and build and all(map(is_known, requires))
        # Without a version, a package's dependencies on its siblings are not judged.
        yield Origin(name, version if is_told else "", build, tuple(requires), conflicts)


def made_by_commands(pkgbuild: Pkgbuild) -> Iterator[tuple[int, Entry]]:
    """The links and one-line files that plain commands make in a package."""
    variables = {**pkgbuild.variables, "pkgdir": [PKGDIR]}
    for line, command in pkgbuild.commands():
        found = _LINK.fullmatch(command) or _ECHO.fullmatch(command)
        if not found:
            continue
        destination = expand_value(found["path"], variables)
        if not destination.startswith(f"{PKGDIR}/") or not is_known(destination):
            continue
        path = re.sub("/+", "/", destination.removeprefix(PKGDIR))
        content = expand_value(found["content"], variables)
        if found.re is _LINK:
            yield line, Entry(path, "link", target=content)
        elif is_known(content):
            yield line, Entry(path, "file", text=content)


@rule("shadowing-loader-entry", "error", "pkgbuild")
def shadowing_loader_entry(facts: Handwritten) -> Problems:
    """The PKGBUILD puts a directory on the loader's path in which ROCm bundles system libraries.

    This is judged from AMD's known layouts. Lint the built package to see the files themselves.
    """
    with_opencl = set(_opencl_directories(facts))
    for line, directory in _loader_entries(facts):
        usual = in_usual_layout(directory)
        if is_private_directory(usual):
            message = f"{directory} has bundled system libraries, such as libLLVM, libomp or libdrm"
            hint = "leave it out; ROCm's own programs find it by RUNPATH"
            yield Problem(directory, message, hint, line=line)
        elif usual in with_opencl:
            message = f"{directory} has AMD's libOpenCL.so.1, which then shadows the system's"
            hint = "remove libOpenCL.so* and depend on ocl-icd"
            yield Problem(directory, message, hint, line=line)


def _opencl_directories(facts: Handwritten) -> Iterator[str]:
    """Those in which the package has AMD's own libOpenCL."""
    for _, command in facts.pkgbuild.commands():
        if re.match(r"(rm|mv|find)\b", command) and "libOpenCL" in command:
            return
    stated = read_release(facts.pkgbuild.first("pkgver"))
    for download in facts.downloads().values():
        release = download.release or stated
        for place in conventions().opencl_loaders:
            is_in_force = release is None or release.is_in(place.releases)
            if is_in_force and matches_any(download.name, place.archives):
                yield from map(installed, place.directories)


def _loader_entries(facts: Handwritten) -> Iterator[tuple[int, str]]:
    """Each directory that a command writes into ld.so.conf.d, with that command's line."""
    for line, command in facts.pkgbuild.commands():
        if "ld.so.conf" not in command or re.match(r"(rm|sed|grep)\b", command):
            continue
        text = re.sub(r"(?m)^\s*#.*", "", written_by(facts, command))
        for directory in dict.fromkeys(_LISTED_DIRECTORY.findall(text)):
            if is_known(directory) and ".conf" not in directory:
                yield line, directory.rstrip("/")


def written_by(facts: Handwritten, command: str) -> str:
    """A command with its variables filled in, and the text of the local files that it names."""
    variables = {**facts.pkgbuild.variables, "pkgdir": [PKGDIR]}
    command = _VARIABLE.sub(lambda found: expand_value(found[0], variables), command)
    named = [text for name, text in facts.beside.items() if name in command]
    return "\n".join([command, *named])
