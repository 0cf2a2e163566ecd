"""The first shell steps of a build: from its archives to one tree, at the prefix."""

from collections.abc import Iterator
from operator import attrgetter

from rocmpack.lock.pins import Lock, Pin
from rocmpack.plan.builds import Build
from rocmpack.plan.unpack import FILE_MODES
from rocmpack.render.template import operand
from rocmpack.tree.paths import PREFIX, parent, within

_OPEN_DIRECTORIES = r"find . -type d ! -perm 755 -exec chmod 755 {} \;"
_OPEN_FILES = r"find . -type f \( ! -perm -444 -o -perm -100 ! -perm -011 \) -exec chmod a+rX {} +"
_KIND_AND_MODE = attrgetter("kind", "mode")

Lines = Iterator[str]


class Unpacking:
    """The template unpacks the archives that go side by side, and these steps do the rest."""

    def __init__(self, lock: Lock, build: Build) -> None:
        self._lock = lock
        self._build = build
        self._source_of = lock.pins.source_of
        self._closing_directories: set[str] = set()
        self._has_closed_files = False
        for pin in build.pins:
            self._note_modes(pin)

        self.side_by_side: list[Pin] = []
        self.in_turn: list[Pin] = []
        late = build.unpacked.late
        by_name = {pin.name: pin for pin in build.pins}
        for pin in build.pins:
            if pin.name in late:
                continue
            if self._needs_care(pin):
                self.in_turn.append(pin)
            else:
                self.side_by_side.append(pin)
        self.in_turn += [by_name[name] for name in late]
        self.pins = self.side_by_side + self.in_turn

    def _note_modes(self, pin: Pin) -> None:
        """In a closed directory, the next archive could not be unpacked."""
        if self._source_of(pin.name).is_bare_tree:  # the lock does not have the mode of its root
            self._closing_directories.add(pin.name)
        entries = self._lock.inventories[pin.name]
        for kind, listed_mode in set(map(_KIND_AND_MODE, entries)):
            mode = listed_mode & 0o755
            if kind == "dir" and mode != 0o755:
                self._closing_directories.add(pin.name)
            if kind == "file" and mode != FILE_MODES[mode]:
                self._has_closed_files = True

    def _needs_care(self, pin: Pin) -> bool:
        first = self._build.pins[0]
        if self._source_of(pin.name) is not self._source_of(first.name):
            return True
        return pin.large or pin.name in self._closing_directories

    def function_for(self, pin: Pin) -> str:
        if pin.large:
            return "_unpack_large_rpm"
        return f"_unpack_{self._source_of(pin.name).format}"

    def steps(self) -> Lines:
        """The tree moves to wherever the next archive expects it."""
        place = self._place_of(self.pins[0]) if self.pins else PREFIX
        if self.in_turn and len(self.pins) > 1:
            yield "# In turn: these share paths, where the last one wins, or need care."
        if not self._has_made_prefix():
            yield f"mkdir -p {operand(place)}"
        for pin in self.in_turn:
            expected = self._place_of(pin)
            yield from self._move_tree(place, expected)
            yield from self._unpack(pin)
            place = expected
        if place != PREFIX and self._build.prefix == PREFIX:
            yield "# One prefix for every release, so that upgrades keep their paths."
        yield from self._move_tree(place, PREFIX)
        if self._has_closed_files:
            yield "# Some files are for their owner alone."
            yield _OPEN_FILES

    def moves(self) -> Lines:
        """Those of the recipe, and last that to a prefix of its own."""
        for old, new in self._build.unpacked.moves:
            yield from _move(old, new)
        if self._build.prefix != PREFIX:
            yield "# A prefix of its own, so that other releases can be installed beside this one."
            yield from _move(PREFIX, self._build.prefix)

    def _place_of(self, pin: Pin) -> str:
        """Where an archive expects the prefix."""
        source = self._source_of(pin.name)
        if not source.is_bare_tree:
            return source.prefix
        return f"/opt/{pin.enclosing}" if pin.enclosing else PREFIX

    def _has_made_prefix(self) -> bool:
        """Whether the archives that go side by side have anything in it."""
        for pin in self.side_by_side:
            for entry in self._lock.inventories[pin.name]:
                if not entry.path.startswith("/"):
                    return True
        return False

    def _unpack(self, pin: Pin) -> Lines:
        command = f'{self.function_for(pin)} "$srcdir/{pin.filename}"'
        if self._source_of(pin.name).is_bare_tree:
            command += " opt" if pin.enclosing else " opt/rocm"
        yield command
        if pin.name in self._closing_directories:
            yield _OPEN_DIRECTORIES

    def _move_tree(self, old: str, new: str) -> Lines:
        if old == new:
            return
        is_nested = within(old, new) or within(new, old)
        if is_nested or self._build.unpacked.displaced:
            yield f"mv {operand(old)} opt/.rocm"
            yield "rm -rf opt/rocm"
            old = "/opt/.rocm"
        if parent(new) != "/opt":
            yield f"mkdir -p {operand(parent(new))}"
        yield f"mv {operand(old)} {operand(new)}"


def _move(old: str, new: str) -> Lines:
    yield f"mkdir -p {operand(parent(new))}"
    yield f"mv -T {operand(old)} {operand(new)}"
