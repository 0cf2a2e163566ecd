"""A packaging repository on disk: `recipes/NAME.toml`, `recipes/NAME.lock/` and `out/PKGBASE/`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rocmpack.lock.pins import (
    BASE,
    PINS,
    Lock,
    Pins,
    TornLockError,
    parse_lock,
    parse_pins,
    tidied,
    vouches_for,
)
from rocmpack.lock.stale import staleness
from rocmpack.messages import RocmpackError, printable, suggestion
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.document import MAX_BYTES
from rocmpack.recipe.parse import BUILT_INS, parse_recipe
from rocmpack.recipe.schema import Recipe
from rocmpack.repo.journal import transaction
from rocmpack.repo.lockfiles import lock_files
from rocmpack.repo.ownership import sha256_of

BUILT_IN = BUILT_INS["rpm"]


class StaleLockError(RocmpackError):
    """The recipe asks for what only another `bump` can bring."""


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._is_writing = False
        self._seen: dict[Path, str | None] = {}  # the digest of all that is read while writing

    @classmethod
    def around(cls, directory: Path) -> "Workspace":
        """The directory itself, unless it is `recipes` or `out/PKGBASE` of a workspace."""
        real = directory.absolute()
        if real.name == "recipes" and any(real.glob("*.toml")):
            return cls(directory.parent if directory.name else directory / "..")
        above = real.parent.parent
        if real.parent.name == "out" and cls(above).names():
            return cls(above)
        return cls(directory)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("recipes/[!.]*.toml"))

    def out(self, name: str) -> Path:
        return self.root / "out" / name

    def lock_directory(self, name: str) -> Path:
        return self.root / "recipes" / f"{name}.lock"

    def selected(self, typed: str | None, every: bool = False) -> list[str]:
        """The names that --recipe and --all select. Without either, there must be one recipe."""
        names = self.names()
        if every and typed:
            raise RocmpackError("--all and --recipe contradict each other", "leave out one of them")
        if not names:
            hint = "run rocmpack bump RELEASE, or rocmpack init"
            raise RocmpackError("there is no recipe in recipes/", hint)
        if typed:
            name = Path(typed).name.removesuffix(".toml").lower()
            if name not in names:
                hint = suggestion(name, names, f"pick one of {', '.join(names)}")
                raise RocmpackError(f"there is no recipes/{name}.toml", hint)
            return [name]
        if len(names) > 1 and not every:
            message = f"there are several recipes: {', '.join(names)}"
            raise RocmpackError(message, "pick one with --recipe NAME")
        return names

    def choose(self, typed: str | None) -> Recipe:
        """The named recipe, or the only one."""
        return self.recipe(self.selected(typed)[0])

    def recipe(self, name: str, newest_base: bool = False) -> Recipe:
        """A recipe that extends a built-in one rests on the lock's copy, unless it is bumped."""
        where = f"recipes/{name}.toml"
        with self.watch(self.root / where).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        locked_base = "" if newest_base else self._locked_base(name)
        recipe = parse_recipe(data, where, self.read, locked_base)
        if recipe.name != name:
            hint = f"rename the file to {recipe.name}.toml, or change the name"
            raise RocmpackError(f"{where} has the name {recipe.name}", hint)
        return recipe

    def pins(self, name: str) -> Pins | None:
        path = self.watch(self.lock_directory(name) / PINS)
        if not path.is_file():
            return None
        return parse_pins(path.read_bytes(), f"recipes/{name}.lock")

    def lock(self, name: str) -> Lock | None:
        directory = self.lock_directory(name)
        if not self.watch(directory / PINS).is_file():
            return None
        files = {file: (directory / file).read_bytes() for file in lock_files(directory)}
        return parse_lock(files, f"recipes/{name}.lock")

    def required_lock(self, name: str) -> Lock:
        if lock := self.lock(name):
            return lock
        raise RocmpackError(f"recipes/{name}.toml has no lock", "run rocmpack bump RELEASE")

    def plan(self, typed: str | None) -> Plan:
        recipe = self.choose(typed)
        return plan_of(recipe, self.required_lock(recipe.name))

    def read(self, path: str, limit: int) -> bytes:
        """A base or a local file."""
        file = self.root / path
        real = Path(os.path.realpath(file))
        root = self.root.resolve()
        if not real.is_relative_to(root) or real.is_relative_to(root / ".git"):
            message = f"{printable(path)} leads outside the repository, through a link"
            raise RocmpackError(message, "put a copy of the file in its place")
        if real.exists() and not real.is_file():
            raise RocmpackError(f"{printable(path)} is not a file", "name a regular file")
        with self.watch(file).open("rb") as opened:
            return opened.read(limit)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the repository's one writer. Enter this before reading what the writes rest on."""
        with transaction() as journal:
            journal.claim(self.root)
            # A killed run may have left something where this one has nothing to write.
            for pattern in ("recipes/", "recipes/*.lock/", "recipes/*.lock/*/"):
                for directory in sorted(self.root.glob(pattern)):
                    journal.claim(directory)
            self._is_writing = True
            yield

    def watch(self, path: Path) -> Path:
        """The first sight counts, since what follows may rest on it."""
        if self._is_writing and path not in self._seen:
            self._seen[path] = sha256_of(path)
        return path

    def forget(self, written: Iterable[Path]) -> None:
        for path in written:
            self._seen.pop(path, None)

    def refuse_changes(self) -> None:
        for path, digest in self._seen.items():
            if sha256_of(path) != digest:
                hint = "run the command again; what it has downloaded is in the cache"
                raise RocmpackError(f"{path} changed while this command ran", hint)

    def _locked_base(self, name: str) -> str:
        """Empty if there is none, or if it is torn, which reading the lock reports."""
        path = self.lock_directory(name) / BASE
        with suppress(TornLockError, FileNotFoundError):
            text = path.read_text("utf-8-sig", errors="replace")
            pins = self.pins(name)
            if pins and vouches_for(pins, BASE, text.encode()):
                return tidied(text)
        return ""


def plan_of(recipe: Recipe, lock: Lock) -> Plan:
    """If a stale lock cannot be planned, that is the cause: it may lack a GPU's archives."""
    try:
        return make_plan(recipe, lock)
    except RocmpackError as error:
        if cause := staleness(recipe, lock.pins):
            raise StaleLockError(cause, f"run rocmpack bump {lock.release.directory}") from error
        raise
