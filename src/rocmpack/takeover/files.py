"""What the functions of a hand-written PKGBUILD put on a machine, beyond AMD's files."""

import re
from collections import Counter
from collections.abc import Iterator

from rocmpack.formats.bash.expand import elided, is_known
from rocmpack.lint.rules.handwritten import Handwritten
from rocmpack.lint.rules.handwritten_contents import PKGDIR, made_by_commands, written_by
from rocmpack.recipe.document import Document, one_line
from rocmpack.system.download import in_usual_layout
from rocmpack.system.release import Release
from rocmpack.takeover.packages import recipe_takes
from rocmpack.takeover.sources import Sources
from rocmpack.tree.paths import PREFIX, shown

_DERIVED = r"""(?x) | /opt | /opt/rocm(?:/lib)? | /opt/amdgpu(?:/.*)?
    | /(?:etc/ld\.so\.conf\.d | etc/OpenCL | etc/profile\.d | usr/share/licenses)(?:/.*)?"""
_DESTINATION = re.compile(rf"""{PKGDIR}["']?([^\s;|&>]*)""")
_ONLY_DIRECTORIES = re.compile(r"(?:mkdir|install\s+-\w*d)")
_CHANGES_FILES = re.compile(r"(?:sed|patch|patchelf|chrpath|execstack|strip|find|chmod|rm)\s")
_PARTS_OF_A_DEB = re.compile(r"data\.tar|control\.tar|debian-binary")
_EXTENDS_PATH = re.compile(r"\b(?:PATH=|append_path\s).*")
_EXPORTED = re.compile(r"\bexport\s+(\w+)=")
_DERIVED_VARIABLES = {"PATH", "ROCM_PATH"}
_MOST_SHOWN = 80
_FIRST_WITH_OWN_PREFIX = Release(3, 1)


def carry_files(facts: Handwritten, notes: list[str]) -> Document:
    """The recipe's keys for what plain commands make. What else they do goes into `notes`."""
    made = list(made_by_commands(facts.pkgbuild))
    writers = Counter(entry.path for _, entry in made)
    tables: Document = {"add_to_path": _search_path(facts), "file": [], "link": []}
    carried = set()
    for line, entry in made:
        path = in_usual_layout(entry.path)
        if writers[entry.path] > 1 or _is_derived(path) or not is_known(entry.target):
            continue
        if entry.kind == "link":
            table = {"path": shown(path), "target": in_usual_layout(entry.target)}
        else:
            table = {"path": shown(path), "text": f"{entry.text}\n"}
        if recipe_takes({entry.kind: [table]}):
            tables[entry.kind].append(table)
            carried.add(line)

    for line, command in facts.pkgbuild.commands():
        if line not in carried and _does_more(written_by(facts, command)):
            start = elided(one_line(command))[:_MOST_SHOWN]
            notes.append(f"line {line}, {start}: use [[file]], [[link]], [[edit]] or [[rule]]")
    return tables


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
        text = written_by(facts, re.sub(r"\\?\$\{?ROCM_PATH\}?", PREFIX, command))
        text = re.sub(r"(?m)^\s*#.*", "", re.sub(r"\$\{?ROCM_PATH\}?", PREFIX, text))
        for setting in _EXTENDS_PATH.findall(text):
            setting = re.split(r"\\n|\bexport\b", setting)[0]
            directories += re.findall(r"/opt/rocm[\w./+-]*", setting)
    usual = dict.fromkeys(shown(in_usual_layout(path.rstrip("/"))) for path in directories)
    return [path for path in usual if path != "bin" and recipe_takes({"add_to_path": [path]})]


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
