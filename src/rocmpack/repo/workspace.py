"""A packaging repository on disk: `recipes/NAME.toml`, `recipes/NAME.lock/` and `out/NAME/`."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from rocmpack.lint.rule import Report
from rocmpack.lint.rules.repository import Checkout, shared_package_name
from rocmpack.lint.runner import check_waivers, judge_checkout, judge_unplanned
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
from rocmpack.plan.packages import devel_name
from rocmpack.plan.planner import Plan, make_plan
from rocmpack.recipe.document import MAX_BYTES
from rocmpack.recipe.parse import BUILT_INS, parse_recipe
from rocmpack.recipe.schema import Recipe, digest_of, filled, name_values
from rocmpack.render.files import render
from rocmpack.repo.atomic import write_files
from rocmpack.repo.history import clones_of
from rocmpack.repo.journal import transaction
from rocmpack.repo.lockfiles import lock_files, write_lock
from rocmpack.repo.stamps import read_stamps, stamped_files, stamps_of, write_stamped

BUILT_IN = BUILT_INS["rpm"]

if TYPE_CHECKING:
    pass


class StaleLockError(RocmpackError):
    """The recipe asks for what only another `bump` can bring."""


class Saved(Struct, frozen=True):
    changed: list[str]
    notes: list[str]  # what became of files that were not rocmpack's
    checkout: Checkout


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._watch: Watch | None = None  # on all that is read while writing

    @classmethod
    def around(cls, directory: Path) -> "Workspace":
        """The directory itself, unless it is `recipes` or `out/NAME` of a workspace."""
        real = directory.absolute()
        if real.name == "recipes" and any(real.glob("*.toml")):
            return cls(directory.parent if directory.name else directory / "..")
        above = real.parent.parent
        if real.parent.name == "out" and (above / "recipes" / f"{real.name}.toml").is_file():
            return cls(above)
        return cls(directory)

    def names(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "recipes").glob("[!.]*.toml"))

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
        with self._watched(self.root / where).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        locked_base = "" if newest_base else self._locked_base(name)
        recipe = parse_recipe(data, where, self._read, locked_base)
        if recipe.name != name:
            hint = f"rename the file to {recipe.name}.toml, or change the name"
            raise RocmpackError(f"{where} has the name {recipe.name}", hint)
        check_waivers(recipe)
        return recipe

    def pins(self, name: str) -> Pins | None:
        path = self._watched(self.lock_directory(name) / PINS)
        return parse_pins(path.read_bytes(), f"recipes/{name}.lock") if path.is_file() else None

    def lock(self, name: str) -> Lock | None:
        directory = self.lock_directory(name)
        if not self._watched(directory / PINS).is_file():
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

    def judge(self, recipe: Recipe) -> Report:
        try:
            lock = self.lock(recipe.name)
        except TornLockError as damage:
            return judge_unplanned(Checkout(recipe, damage=damage))
        if lock is None:
            return judge_unplanned(Checkout(recipe))
        try:
            plan = plan_of(recipe, lock)
        except StaleLockError:
            return judge_unplanned(Checkout(recipe, lock))
        return judge_checkout(self.checkout(plan), plan)

    def checkout(self, plan: Plan) -> Checkout:
        """What `out/NAME` should hold, and what it does."""
        out = self.out(plan.recipe.name)
        rendered = render(plan)
        stamps = read_stamps(out)
        names = {*rendered, *stamped_files(out, stamps)}
        return Checkout(
            plan.recipe,
            plan.lock,
            rendered=rendered,
            found={name: (out / name).read_bytes() for name in names if (out / name).is_file()},
            stamps=stamps,
            inputs=digest_of((plan.recipe, plan.lock.pins)),
            clones=clones_of(self.root, plan.recipe.name, self.names()),
            shared_names=shared_names(self, plan),
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the repository's one writer. Enter this before reading what the writes rest on."""
        with transaction() as journal:
            journal.claim(self.root)
            # A killed run may have left something where this one has nothing to write.
            for pattern in ("recipes", "recipes/*.lock", "recipes/*.lock/*"):
                for directory in filter(Path.is_dir, sorted(self.root.glob(pattern))):
                    journal.claim(directory)
            self._watch = Watch()
            try:
                yield
            finally:
                self._watch = None

    def save(self, plan: Plan, new_recipe: str = "", lock_too: bool = False) -> Saved:
        """Write `out/NAME`, and the lock if asked. If any of it fails, nothing is changed."""
        name = plan.recipe.name
        watch = self._watch or Watch()
        with transaction() as journal:
            journal.claim(self.root)
            earlier_reports = len(journal.reports)
            watch.refuse_changes()
            checkout = self.checkout(plan)
            for problem in shared_package_name(checkout):
                raise RocmpackError(problem.message, problem.hint)

            changed = self._add_recipe(plan.recipe.path, new_recipe) if new_recipe else []
            changed += write_stamped(self.out(name), checkout.rendered, checkout.inputs)
            if lock_too:
                changed += write_lock(self.lock_directory(name), plan.lock)
        watch.forget(changed)
        stamps = stamps_of(checkout.rendered, checkout.inputs)
        return Saved(
            changed=[str(path.relative_to(self.root)) for path in changed],
            notes=journal.reports[earlier_reports:],
            checkout=structs.replace(checkout, found=checkout.rendered, stamps=stamps),
        )

    def _read(self, path: str, limit: int) -> bytes:
        """A base or a local file."""
        file = self.root / path
        real = Path(os.path.realpath(file))
        root = self.root.resolve()
        if not real.is_relative_to(root) or real.is_relative_to(root / ".git"):
            message = f"{printable(path)} leads outside the repository, through a link"
            raise RocmpackError(message, "put a copy of the file in its place")
        if real.exists() and not real.is_file():
            raise RocmpackError(f"{printable(path)} is not a file", "name a regular file")
        with self._watched(file).open("rb") as opened:
            return opened.read(limit)

    def _locked_base(self, name: str) -> str:
        """Empty if there is none, or if it is torn, which reading the lock reports."""
        path = self.lock_directory(name) / BASE
        if not path.is_file():
            return ""
        with suppress(TornLockError):
            pins = self.pins(name)
            if pins and vouches_for(pins, BASE, path.read_bytes()):
                return tidied(path.read_text("utf-8-sig"))
        return ""

    def _watched(self, path: Path) -> Path:
        if self._watch:
            self._watch.add(path)
        return path

    def _add_recipe(self, path: str, text: str) -> list[Path]:
        if os.path.lexists(self.root / path):
            raise changed_meanwhile(self.root / path)
        return write_files({self.root / path: text.encode()})


def plan_of(recipe: Recipe, lock: Lock) -> Plan:
    """If a stale lock cannot be planned, that is the cause: it may lack a GPU's archives."""
    try:
        return make_plan(recipe, lock)
    except RocmpackError as error:
        if cause := staleness(recipe, lock.pins):
            raise StaleLockError(cause, f"run rocmpack bump {lock.release.directory}") from error
        raise


def shared_names(workspace: "Workspace", plan: Plan) -> dict[str, str]:
    """The plan's package names that another recipe gives too, with that recipe's path."""
    ours = _package_names(plan)
    shared: dict[str, str] = {}
    for name in workspace.names():
        if name == plan.recipe.name:
            continue
        with suppress(RocmpackError, OSError):  # a broken recipe is reported in its own turn
            other = workspace.recipe(name)
            if _may_give(other, ours):
                lock = workspace.lock(name)
                theirs = _package_names(make_plan(other, lock)) if lock else {name}
                shared |= dict.fromkeys(sorted(ours & theirs), other.path)
    return shared


def _package_names(plan: Plan) -> set[str]:
    return {*plan.packages, *(package.rpm_name for package in plan.packages.values())}


def _may_give(recipe: Recipe, names: set[str]) -> bool:
    """Whether a recipe is worth planning, to see if it gives one of these names."""
    devel_names = [recipe.devel.name or devel_name(recipe.name), f"{recipe.name}-devel"]
    written = [recipe.name, *devel_names, *(claim.name for claim in recipe.package)]
    patterns = [filled(name, name_values(recipe.name) | {"gpu": "gfx*"}) for name in written]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


class Watch:
    def __init__(self) -> None:
        self._digests: dict[Path, bytes | None] = {}

    def add(self, path: Path) -> None:
        """The first sight counts, since what follows may rest on it."""
        if path not in self._digests:
            self._digests[path] = _digest_of(path)

    def forget(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._digests.pop(path, None)

    def refuse_changes(self) -> None:
        for path, digest in self._digests.items():
            if _digest_of(path) != digest:
                raise changed_meanwhile(path)


def changed_meanwhile(path: Path) -> RocmpackError:
    hint = "run the command again; what it has downloaded is in the cache"
    return RocmpackError(f"{path} changed while this command ran", hint)


def _digest_of(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
