"""What the functions of a hand-written PKGBUILD put on a machine, beyond AMD's files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.formats.bash.pkgbuild import Pkgbuild
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.lint.rules.handwritten_contents import PKGDIR, made_by_commands, written_by
from rocmpack.recipe.document import Document, one_line
from rocmpack.recipe.schema import escaped
from rocmpack.system.distros import is_system_directory
from rocmpack.system.download import in_usual_layout
from rocmpack.system.release import Release
from rocmpack.takeover.packages import recipe_takes
from rocmpack.takeover.sources import Sources
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, basename, parent, shown
from rocmpack.tree.tree import relative_target

_DERIVED = r"""(?x) | /opt | /opt/rocm(?:/lib)? | /opt/amdgpu(?:/.*)?
    | /(?:etc/ld\.so\.conf\.d | etc/OpenCL | etc/profile\.d | usr/share/licenses)(?:/.*)?"""
_DESTINATION = re.compile(rf"""{PKGDIR}["']?([^\s;|&>]*)""")
_ONLY_DIRECTORIES = re.compile(r"(?:mkdir|install\s+-\w*d)")
_CHANGES_FILES = re.compile(r"(?:sed|patch|patchelf|chrpath|execstack|strip|find|chmod|rm)\s")
_PARTS_OF_A_DEB = re.compile(r"data\.tar|control\.tar|debian-binary")
_EXTENDS_PATH = re.compile(r"\b(?:PATH=|append_path\s).*")
_ROCM_PATH = re.compile(r"\\?\$\{?ROCM_PATH\}?")
_AMDS_PREFIX = re.compile(r"opt/rocm(?:/core(?:-[\d.]*\d)?|-[\d.]*\d)")
_EXPORTED = re.compile(r"\bexport\s+(\w+)=")
_DERIVED_VARIABLES = {"PATH", "ROCM_PATH"}
_BY_HAND = "use [[file]], [[link]], [[edit]] or [[rule]]"
_MOST_SHOWN = 80
_FIRST_WITH_OWN_PREFIX = Release(3, 1)


def carry_files(facts: Handwritten, notes: list[str]) -> Document:
    """The recipe's keys for what plain commands make. What else they do goes into `notes`."""
    tables: Document = {"file": [], "link": []}
    carried = set()
    for line, entry in _made_in_one_go(facts.pkgbuild):
        convert = _as_link if entry.kind == "link" else _as_file
        table = convert(entry)
        if table is None:
            carried.add(line)
        elif recipe_takes({entry.kind: [table]}):
            tables[entry.kind].append(table)
            carried.add(line)

    for line, command in facts.pkgbuild.commands():
        if line not in carried and _does_more(written_by(facts, command)):
            text = elided(one_line(command))
            notes.append(f"line {line}, {text[:_MOST_SHOWN]}: {_BY_HAND}")
    return {"add_to_path": _search_path(facts)} | tables


def _made_in_one_go(pkgbuild: Pkgbuild) -> Iterator[tuple[int, Entry]]:
    made = list(made_by_commands(pkgbuild))
    writers = Counter(entry.path for _, entry in made)
    for line, entry in made:
        is_appended_to = entry.kind == "file" and writers[entry.path] > 1
        if is_known(entry.target) and not is_appended_to:
            yield line, entry


def _as_link(link: Entry) -> Document | None:
    """None if rocmpack makes it, or if it only joins two of AMD's layouts."""
    typed = link.path.rstrip("/")
    if typed != link.path or is_system_directory(typed):
        typed += "/" + basename(link.target.rstrip("/"))
    path = in_usual_layout(typed)
    destination = posixpath.join(parent(typed), link.target)
    target = in_usual_layout(posixpath.normpath(destination))
    if path == target or _is_derived(path):
        return None
    relative = relative_target(path, target)
    return {"path": escaped(shown(path)), "target": escaped(relative)}


def _as_file(file: Entry) -> Document | None:
    path = in_usual_layout(file.path)
    if _is_derived(path):
        return None
    text = in_usual_layout(file.text or "")
    return {"path": escaped(shown(path)), "text": f"{text}\n"}


def _is_derived(path: str) -> bool:
    return bool(re.fullmatch(_DERIVED, path))


def _does_more(command: str) -> bool:
    """Whether a command does something that rocmpack does not do by itself."""
    if _ONLY_DIRECTORIES.match(command) or _PARTS_OF_A_DEB.search(command):
        return False
    if _CHANGES_FILES.match(command):
        return True
    exported = set(_EXPORTED.findall(command))
    if "profile.d" in command and exported - _DERIVED_VARIABLES:
        return True
    return not all(_is_derived(path) for path in _destinations(command))


def _destinations(command: str) -> Iterator[str]:
    for typed in _DESTINATION.findall(command):
        unquoted = re.sub("[\"']", "", typed)
        path = posixpath.normpath("/" + unquoted.lstrip("/"))
        yield in_usual_layout(path.rstrip("/"))


def _search_path(facts: Handwritten) -> list[str]:
    """The directories of ROCm, other than bin, that the package's profile puts on PATH."""
    directories = []
    for _, command in facts.pkgbuild.commands():
        if "profile.d" not in command:
            continue
        # It may stand in the command, or in a local file that the command installs.
        text = written_by(facts, _ROCM_PATH.sub(PREFIX, command))
        text = _ROCM_PATH.sub(PREFIX, text)
        text = re.sub(r"(?m)^\s*#.*", "", text)
        for setting in _EXTENDS_PATH.findall(text):
            setting = re.split(r"\\n|\bexport\b", setting)[0]
            directories += re.findall(r"/opt/rocm[\w./+-]*", setting)
    further = []
    for directory in directories:
        path = shown(in_usual_layout(directory.rstrip("/")))
        if path != "bin" and recipe_takes({"add_to_path": [path]}):
            further.append(path)
    return list(dict.fromkeys(further))


def directories_that_become_links(facts: Handwritten, sources: Sources) -> list[str]:
    """AMD's own prefixes, where the old package may have them as directories."""
    directories = set()
    for _, command in facts.pkgbuild.commands():
        for path in _AMDS_PREFIX.findall(written_by(facts, command)):
            directories.add(f"/{path}")
    if prefix := _prefix_in_archives(sources):
        directories.add(prefix)
    return sorted(directories)


def _prefix_in_archives(sources: Sources) -> str:
    release = sources.release
    is_bare_tree = "tarballs" in sources.main[0]
    if is_bare_tree or not release or release < _FIRST_WITH_OWN_PREFIX:
        return ""
    names = [download.name for download in sources.downloads]
    if any(name.startswith("amdrocm") for name in names):
        return f"{PREFIX}/core-{release.series}"
    return f"{PREFIX}-{release}"
