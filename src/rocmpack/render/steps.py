"""The shell steps from a build's archives to its planned tree, for both makepkg and rpmbuild.

They run in the tree's root, and call the functions of `templates/functions.sh.j2`.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from rocmpack.lock.pins import Lock, Pin
from rocmpack.plan.builds import Build
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import ClearStackFlag, Edit, Prune, ReplaceText, SetInterpreter
from rocmpack.plan.unpack import FILE_MODES
from rocmpack.render.division import Division, cover, listings_of, words
from rocmpack.render.licences import keep_licences
from rocmpack.render.local import local_sources, source_names
from rocmpack.render.sources import PRUNER
from rocmpack.render.template import array, command, fill, numbered, operand, word
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, basename, parent, with_ancestors, within

_TAME_LINE = re.compile(r"(?!EOF$| *%)[ -~]*(?<![\\ ])")  # safe in a here-document, in a spec too
_CLOSED_FILES = "! -perm -444 -o -perm -100 ! -perm -011"
_KIND_AND_MODE = attrgetter("kind", "mode")
_WORTH_A_GLOB = 4

Lines = Iterator[str]


class Source(NamedTuple):
    address: str  # or the name of a local file
    sha256: str


class Script:
    def __init__(self, lock: Lock, build: Build) -> None:
        self.build = build
        self.division = Division(build)
        self.local = local_sources(build)
        self._lock = lock
        self._modes = {
            pin.name: set(map(_KIND_AND_MODE, lock.inventories[pin.name])) for pin in build.pins
        }

        in_turn = self._in_turn()
        pins = [pin for pin in build.pins if pin not in in_turn] + in_turn
        self.sources = [Source(lock.pins.url_of(pin), pin.sha256) for pin in pins]
        for name, content in self.local.items():
            self.sources.append(Source(name, hashlib.sha256(content).hexdigest()))
        # The template unpacks the first so many sources, all with one function.
        self.side_by_side = len(pins) - len(in_turn)
        self.unpack_one = self._unpacker(pins[0]) if pins else ""
        self.reads_srcdir = self.side_by_side < len(self.sources)

        made = _made(build)
        copies = [placement for placement in made if placement.copy_of]
        paragraphs = [
            self._unpack(pins, in_turn),
            self._move(),
            keep_licences(build, copies),
            self._remove(made),
            self._add([placement for placement in made if not placement.copy_of], copies),
            *(self._edit(list(edits)) for _, edits in groupby(build.edits.in_order, type)),
        ]
        self.steps = "\n\n".join(filter(None, map("\n".join, paragraphs)))
        self.called = {self.unpack_one, *re.findall(r"^_\w+", self.steps, re.MULTILINE)}
        self.functions = fill("functions.sh", called=self.called)

    def _in_turn(self) -> list[Pin]:
        """The archives that cannot be unpacked side by side with the others."""
        pins = {pin.name: pin for pin in self.build.pins}
        late = [pins.pop(name) for name in self.build.unpacked.late]
        source_of = self._lock.pins.source_of
        delicate = []
        for pin in pins.values():
            is_foreign = source_of(pin.name) is not source_of(self.build.pins[0].name)
            if is_foreign or pin.large or self._closes_directories(pin):
                delicate.append(pin)
        return delicate + late

    def _closes_directories(self, pin: Pin) -> bool:
        """Whether an archive makes a directory that the next could not be unpacked into."""
        if self._lock.pins.source_of(pin.name).is_bare_tree:
            return True  # the lock does not have the mode of its root
        return any(kind == "dir" and mode & 0o755 != 0o755 for kind, mode in self._modes[pin.name])

    def _closes_files(self, pin: Pin) -> bool:
        modes = [mode & 0o755 for kind, mode in self._modes[pin.name] if kind == "file"]
        return any(mode != FILE_MODES[mode] for mode in modes)

    def _fills_prefix(self, pin: Pin) -> bool:
        return any(not entry.path.startswith("/") for entry in self._lock.inventories[pin.name])

    def _unpacker(self, pin: Pin) -> str:
        kind = "large_rpm" if pin.large else self._lock.pins.source_of(pin.name).format
        return f"_unpack_{kind}"

    def _place_of(self, pin: Pin) -> str:
        """Where an archive expects the prefix."""
        source = self._lock.pins.source_of(pin.name)
        return f"/opt/{pin.enclosing or 'rocm'}" if source.is_bare_tree else source.prefix

    def _unpack(self, pins: list[Pin], in_turn: list[Pin]) -> Lines:
        """The tree moves to wherever the next archive expects it."""
        place = self._place_of(pins[0]) if pins else PREFIX
        if len(self.build.pins) > 1 and in_turn:
            yield "# In turn: these share paths, where the last one wins, or need care."
        if not self.side_by_side or not self._fills_prefix(pins[0]):
            yield f"mkdir -p {operand(place)}"
        for pin in in_turn:
            yield from self._move_prefix(place, self._place_of(pin))
            place = self._place_of(pin)
            unpack = f'{self._unpacker(pin)} "$srcdir/{pin.filename}"'
            if self._lock.pins.source_of(pin.name).is_bare_tree:
                unpack += " opt" if pin.enclosing else " opt/rocm"
            yield unpack
            if self._closes_directories(pin):
                yield r"find . -type d ! -perm 755 -exec chmod 755 {} \;"
        if place != PREFIX == self.build.prefix:
            yield "# One prefix for every release, so that upgrades keep their paths."
        yield from self._move_prefix(place, PREFIX)
        if any(map(self._closes_files, pins)):
            yield "# Some files are for their owner alone."
            yield rf"find . -type f \( {_CLOSED_FILES} \) -exec chmod a+rX {{}} +"

    def _move_prefix(self, old: str, new: str) -> Lines:
        if old == new:
            return
        if within(old, new) or within(new, old) or self.build.unpacked.displaced:
            yield f"mv {operand(old)} opt/.rocm"
            yield "rm -rf opt/rocm"
            old = "/opt/.rocm"
        if parent(new) != "/opt":
            yield f"mkdir -p {operand(parent(new))}"
        yield f"mv {operand(old)} {operand(new)}"

    def _move(self) -> Lines:
        for old, new in self.build.unpacked.moves:
            yield f"mkdir -p {operand(parent(new))}"
            yield f"mv -T {operand(old)} {operand(new)}"
        if self.build.prefix != PREFIX:
            yield "# A prefix of its own, so that other releases can be installed beside this one."
            yield f"mkdir -p {operand(parent(self.build.prefix))}"
            yield f"mv -T opt/rocm {operand(self.build.prefix)}"

    def _remove(self, made: list[Placement]) -> Lines:
        unpacked = self.build.unpacked.placements.keys()
        removed = unpacked - self.build.placements.keys()
        removed |= unpacked & {placement.entry.path for placement in made}
        if not removed:
            return
        tops = listings_of(path for path in removed if parent(path) not in removed)
        kept = self.division.listings
        present = {directory: [*kept[directory], *tops[directory]] for directory in tops}
        yield "# Left out or made anew below; rocmpack why PATH gives the reason."
        yield array("_unwanted", words(cover(tops, present)))
        yield r"""printf '%s\0' "${_unwanted[@]}" | xargs -0 rm -r"""

    def _add(self, written: list[Placement], copies: list[Placement]) -> Lines:
        if written or copies:
            yield "# What AMD leaves to install scripts, to ldconfig or to the user."
        entries = [placement.entry for placement in written]
        directories = {entry.path for entry in entries if entry.kind == "dir"}
        directories -= with_ancestors({copy.entry.path for copy in copies})
        if copies:
            directories.add("/usr/share")
        if deepest := directories - with_ancestors(set(map(parent, directories))):
            yield command("mkdir -p", numbered(sorted(deepest)))
        if copies:
            yield "cp -rT .licences usr/share/licenses"
            yield "rm -r .licences"
        yield from self._link([entry for entry in entries if entry.kind == "link"])
        for placement in written:
            if placement.entry.kind == "file":
                yield from self._write(placement)

    def _link(self, links: list[Entry]) -> Lines:
        """Links to everything in one directory become one command, and a series of them a loop."""
        groups = defaultdict(list)
        for link in links:
            real = posixpath.normpath(posixpath.join(parent(link.path), parent(link.target)))
            groups[parent(link.path), real].append(link)
        by_target = defaultdict(list)
        for (directory, real), group in groups.items():
            if self._is_mirror(group, directory, real):
                yield f"ln -sr {operand(real)}/* {operand(directory)}/"
                continue
            for link in group:
                by_target[_target(link)].append(link.path)
        for target, paths in by_target.items():
            places = numbered(paths)
            if len(places) < len(paths):
                yield f'for _link in {" ".join(places)}; do\n  ln -s {target} "$_link"\ndone'
            else:
                yield from (f"ln -s {target} {place}" for place in places)

    def _is_mirror(self, links: list[Entry], directory: str, real: str) -> bool:
        """Whether `ln -sr real/*` would make just these links."""
        if not len(links) == len(self.division.listings[real]) >= _WORTH_A_GLOB:
            return False
        way_there = posixpath.relpath(real, directory or "/")
        for link in links:
            name = basename(link.path)
            original = self.build.placements.get(f"{real}/{name}")
            if link.target != f"{way_there}/{name}" or name.startswith("."):
                return False
            if not original or original.entry.kind != "file" or not original.archive:
                return False
        return True

    def _write(self, file: Placement) -> Lines:
        path = operand(file.entry.path)
        mode = f"{file.entry.mode:o}"
        if file.local:
            yield f'install -m{mode} "$srcdir/{source_names(self.build)[file.local]}" {path}'
            return
        text = file.content.decode()
        *lines, rest = text.split("\n")
        if rest or not all(map(_TAME_LINE.fullmatch, lines)):
            yield f"printf %s {word(text)} > {path}"
        else:
            indented = [f"\t{line}" if line else "" for line in [*lines, "EOF"]]
            yield "\n".join([f"cat > {path} <<-'EOF'", *indented])
        if mode != "644":
            yield f"chmod {mode} {path}"

    def _edit(self, edits: list[Edit]) -> Lines:
        for edit in edits:
            paths = map(operand, edit.paths)
            match edit:
                case ReplaceText():
                    with_globs = words(cover(listings_of(edit.paths), self.division.listings))
                    yield command(f"_replace {word(edit.old)} {word(edit.new)}", with_globs)
                case SetInterpreter():
                    yield "# These scripts start with an interpreter that only Red Hat has."
                    first_word = "^#![[:space:]]*[^[:space:]]*"
                    yield command(f"sed -i '1s|{first_word}|#!{edit.interpreter}|'", paths)
                case ClearStackFlag():
                    yield from (f"_clear_exec_stack {path} {edit.offset}" for path in paths)
                case Prune():
                    yield "# Cut the code for other GPUs out of these libraries."
                    kept = " ".join(f"--gfx {word(target)}" for target in edit.gfx)
                    yield command(f'python3 "$srcdir/{PRUNER}" {kept}', paths)


def _made(build: Build) -> list[Placement]:
    """What is not packaged as it was unpacked, in order."""
    unpacked = build.unpacked.placements
    made = []
    for path, planned in build.placements.items():
        found = unpacked.get(path)
        if found is None or (found.entry is not planned.entry and not _stays(found.entry, planned)):
            made.append(path)
    return [build.placements[path] for path in sorted(made)]


def _stays(unpacked: Entry, planned: Placement) -> bool:
    if planned.entry.kind != unpacked.kind:
        return False
    if unpacked.kind == "file":
        return bool(planned.archive) and not planned.copy_of
    return planned.entry.target == unpacked.target


def _target(link: Entry) -> str:
    if link.target.startswith("-"):
        return f"-- {word(link.target)}"
    before, lib, after = link.target.partition("../../lib/")
    if lib:  # rpmlint would take this for a mistaken %{_libdir}
        return f"{word(before + '../../')}'lib'{word('/' + after)}"
    return word(link.target)
