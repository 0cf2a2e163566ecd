"""What the functions of a hand-written PKGBUILD put on a machine, beyond AMD's files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.lint.rules.handwritten_contents import PKGDIR, made_by_commands, written_by
from rocmpack.recipe.document import Document, one_line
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
_EXPORTED = re.compile(r"\bexport\s+(\w+)=")
_DERIVED_VARIABLES = {"PATH", "ROCM_PATH"}
_MOST_SHOWN = 80
_FIRST_WITH_OWN_PREFIX = Release(3, 1)


def carry_files(facts: Handwritten, notes: list[str]) -> Document:
    """The recipe's keys for what plain commands make. What else they do goes into `notes`."""
    commands = made_by_commands(facts.pkgbuild)
    made = [(line, entry) for line, entry in commands if is_known(entry.target)]
    writers = Counter(entry.path for _, entry in made if entry.kind == "file")
    tables: Document = {"add_to_path": _search_path(facts), "file": [], "link": []}
    carried = set()
    for line, entry in made:
        table = _as_link(entry) if entry.kind == "link" else _as_file(entry)
        if table is None:
            carried.add(line)
        elif writers[entry.path] <= 1 and recipe_takes({entry.kind: [table]}):
            tables[entry.kind].append(table)
            carried.add(line)

    for line, command in facts.pkgbuild.commands():
        if line not in carried and _does_more(written_by(facts, command)):
            start = elided(one_line(command))[:_MOST_SHOWN]
            notes.append(f"line {line}, {start}: use [[file]], [[link]], [[edit]] or [[rule]]")
    return tables


def _as_link(link: Entry) -> Document | None:
    """None if rocmpack makes it, or if it only joins two of AMD's layouts."""
    typed = link.path.rstrip("/")
    if typed != link.path or is_system_directory(typed):
        typed += "/" + basename(link.target.rstrip("/"))
    path = in_usual_layout(typed)
    target = in_usual_layout(posixpath.normpath(posixpath.join(parent(typed), link.target)))
    if path == target or _is_derived(path):
        return None
    return {"path": shown(path), "target": relative_target(path, target)}


def _as_file(file: Entry) -> Document | None:
    path = in_usual_layout(file.path)
    text = in_usual_layout(file.text or "")
    return None if _is_derived(path) else {"path": shown(path), "text": f"{text}\n"}


def _is_derived(path: str) -> bool:
    return bool(re.fullmatch(_DERIVED, path))


def _does_more(command: str) -> bool:
    """Whether a command does something that rocmpack does not do by itself."""
    if _ONLY_DIRECTORIES.match(command) or _PARTS_OF_A_DEB.search(command):
        return False
    if "profile.d" in command and set(_EXPORTED.findall(command)) - _DERIVED_VARIABLES:
        return True
    return bool(_CHANGES_FILES.match(command)) or not all(map(_is_derived, _destinations(command)))


def _destinations(command: str) -> Iterator[str]:
    for typed in _DESTINATION.findall(command):
        path = re.sub("/+", "/", re.sub("[\"']", "", typed))
        yield in_usual_layout(path.removesuffix("/.").rstrip("/"))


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
    usual = [shown(in_usual_layout(path)).rstrip("/") for path in directories]
    further = [path for path in dict.fromkeys(usual) if path != "bin"]
    return [path for path in further if recipe_takes({"add_to_path": [path]})]


def directories_that_become_links(facts: Handwritten, sources: Sources) -> list[str]:
    """AMD's own prefixes, where the old package may have them as directories."""
    text = "\n".join(written_by(facts, command) for _, command in facts.pkgbuild.commands())
    named = re.findall(r"opt/rocm(?:/core(?:-[\d.]*\d)?|-[\d.]*\d)", text)
    directories = {f"/{path}" for path in named}
    release = sources.release
    if release and release >= _FIRST_WITH_OWN_PREFIX and "tarballs" not in sources.main[0]:
        is_classic = not any(download.name.startswith("amdrocm") for download in sources.downloads)
        directories.add(f"{PREFIX}-{release}" if is_classic else f"{PREFIX}/core-{release.series}")
    return sorted(directories)
