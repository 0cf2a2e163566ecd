"""What users have: the record of a version in a commit or in `out/`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from rocmpack.lock.pins import SCHEMA
from rocmpack.lock.published import Shipped
from rocmpack.messages import RocmpackError
from rocmpack.plan.packages import devel_name
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import Recipe
from rocmpack.render.files import render_builds
from rocmpack.render.record import DIRECTORY, Built, Files, Record, record_of
from rocmpack.repo.history import GitError, files_at, git, has_commit, is_in_git, plan_at
from rocmpack.repo.output import STAMPS, is_made_from
from rocmpack.repo.workspace import Workspace
from rocmpack.repo.written import RECORD, TELLING_FILES, files_in, written_in
from rocmpack.tree.paths import installed

KEPT = ".rocmpack-published"  # the record of what was published, where no commit has it


class Past(Struct, frozen=True):
    """What a new rendering follows."""

    rendered: Record | None  # what out/ holds
    published: Record | None
    has_git: bool
    is_committed: bool = False  # whether the last commit has `published` under this recipe's name

    @property
    def last(self) -> Record | None:
        """What a higher version would follow."""
        if self.has_git:
            return self.published
        return self.rendered or self.published


def past_of(workspace: Workspace, plan: Plan) -> Past:
    name = plan.recipe.name
    root = workspace.root
    has_git = _is_kept_in_git(root)
    files = files_in(workspace.out(name), *TELLING_FILES, KEPT)
    kept = decoded(files.get(KEPT))
    rendered = None
    if not has_git:  # the record is written last, so it is of the last rendering that was finished
        rendered = decoded(files.get(RECORD))
    if not rendered and STAMPS in files:  # otherwise rocmpack did not write what is there
        rendered = record_in(files, lambda: workspace.plan(name))
    if has_git and has_commit(root):
        return _past_in_git(workspace, plan, rendered, kept)

    rendered = rendered or _before_renaming(workspace, plan, {})
    if rendered and not has_git and _is_bygone(workspace, name, rendered, files):
        kept = kept or rendered
    return Past(rendered, kept, has_git)


def _past_in_git(
    workspace: Workspace, plan: Plan, rendered: Record | None, kept: Record | None
) -> Past:
    name = plan.recipe.name
    root = workspace.root
    in_commit = files_at(root, "HEAD", "recipes", "out", names=["*.toml", STAMPS])
    if f"out/{name}/{STAMPS}" not in in_commit:
        rendered = rendered or _before_renaming(workspace, plan, in_commit)
        former = kept or rendered
        if former and former.recipe != name:
            published = record_at(root, former.recipe, "HEAD")
            if published:
                return Past(rendered, published, has_git=True)
    if committed := record_at(root, name, "HEAD"):
        return Past(rendered, committed, has_git=True, is_committed=True)
    return Past(rendered, kept, has_git=True)


def record_at(root: Path, name: str, reference: str) -> Record | None:
    out = f"out/{name}/"
    found = files_at(root, reference, out, names=TELLING_FILES)
    files = {path.removeprefix(out): content for path, content in found.items()}
    return record_in(files, lambda: plan_at(root, name, reference))


def record_in(files: Files, plan_then: Callable[[], Plan | None] = lambda: None) -> Record | None:
    """Without a record, the recipe and lock that made these files must tell what was inside."""
    if stored := stored_in(files):
        return stored
    written = written_in(files)
    plan = None
    with suppress(RocmpackError):
        plan = plan_then()
    if written is None:
        return record_of(plan, render_builds(plan)) if plan else None
    if plan and is_made_from(files.get(STAMPS, b""), plan):
        return corrected(record_of(plan, render_builds(plan)), written)
    # After someone's fix by hand, it is still the best account of what is inside.
    outdated = decoded(files.get(RECORD))
    if outdated and (outdated.recipe, outdated.release) == (written.recipe, written.release):
        return corrected(outdated, written)
    return written


def stored_in(files: Files) -> Record | None:
    """The record, unless the files beside it have changed since, as under an older rocmpack."""
    stored = decoded(files.get(RECORD))
    written = written_in(files)
    if not stored or not written:
        return None
    if stored.recipe != written.recipe or not _agrees(stored, written):
        return None
    return stored


def corrected(record: Record, written: Record) -> Record:
    """A record, with one build as its own files have it."""
    if _agrees(record, written):
        return record
    builds = record.builds | written.builds
    fields = {}
    for build in builds.values():
        for name in build.packages:
            recorded = record.fields.get(name, {})
            fields[name] = recorded | written.fields.get(name, {})
    return structs.replace(record, builds=builds, fields=fields)


def _agrees(record: Record, written: Record) -> bool:
    build = written.builds[written.recipe]
    recorded = record.builds.get(written.recipe)
    if recorded is None:
        return False
    return recorded.version == build.version and not build.differs_from(recorded)


def encoded(record: Record) -> bytes:
    compact = msgspec.json.encode(record)
    return msgspec.json.format(compact, indent=1) + b"\n"


def decoded(content: bytes | None) -> Record | None:
    try:
        record = msgspec.json.decode(content or b"", type=Record)
    except (msgspec.DecodeError, UnicodeError):  # as after a merge
        return None
    packages = set()
    for build in record.builds.values():
        packages.update(build.packages)
    if record.recipe not in record.builds or packages != set(record.fields):
        return None
    return record


def followed(recipe: Recipe) -> Record | None:
    """The hand-written package that a recipe takes over."""
    if not recipe.follows:
        return None
    packages = list(recipe.follows.packages)
    pkgbase = packages[0]
    build = Built(recipe.follows.version, packages, essence={})
    return Record(pkgbase, {pkgbase: build}, fields={})


def shipped_in(record: Record) -> list[Shipped]:
    kinds = {record.recipe: "runtime", devel_name(record.recipe): "devel"}
    gpus = {}
    if record.payload:
        kinds |= record.payload.kinds
        gpus = record.payload.package_gpus
    paths = _paths_by_package(record)
    shipped = []
    for pkgbase, build in record.builds.items():
        for name in build.packages:
            fields = record.fields[name]
            formats = [form for form in build.essence if f"{form}.name" in fields]
            if not formats:  # a clone has one, and the package for all GPUs may be of the other
                continue
            rpm_names = fields.get("rpm.name", [name])
            guessed_kind = "gpu" if "gfx" in name else "other"
            package = Shipped(
                name=name,
                rpm_name=rpm_names[0],
                version=build.version,
                kind=kinds.get(name, guessed_kind),
                formats=tuple(formats),
                is_separate=pkgbase != record.recipe,
                gpus=tuple(gpus.get(name, ())),
                paths=paths.get(name),
            )
            shipped.append(package)
    return shipped


def _paths_by_package(record: Record) -> dict[str, frozenset[str]]:
    if not record.payload:
        return {}
    paths = defaultdict(list)
    for path, file in record.payload.files.items():
        if file.making != DIRECTORY:
            paths[file.package].append(installed(path))
    return {name: frozenset(paths[name]) for name in paths}


def _is_kept_in_git(root: Path) -> bool:
    """A repository around it, such as one of a home directory, counts only if it has recipes."""
    with suppress(GitError):
        if is_in_git(root):
            is_its_own = (root / ".git").exists()
            return is_its_own or bool(git(root, "ls-files", "recipes"))
    return False


def _is_bygone(workspace: Workspace, name: str, rendered: Record, files: Files) -> bool:
    """Rendered under another name or by an older rocmpack, and so no trial of today's."""
    if rendered.recipe != name:
        return True
    pins = workspace.pins(name)
    if pins is None or RECORD in files:
        return False
    return pins.schema < SCHEMA


def _before_renaming(workspace: Workspace, plan: Plan, in_commit: Files) -> Record | None:
    """What the one recipe rendered that has just gone, unless it had another prefix."""
    prefix = plan.recipe.prefix_at(plan.release)
    alike = []
    for name in _gone_recipes(workspace, plan.recipe.name, in_commit):
        files = files_in(workspace.out(name))
        recipe_path = f"recipes/{name}.toml"
        # The heading of a separate build's files names another recipe than their directory.
        heading = files.get("PKGBUILD") or files.get(f"{name}.spec", b"")
        if recipe_path.encode() in heading:
            record = record_in(files)
        elif recipe_path in in_commit:
            record = record_at(workspace.root, name, "HEAD")
        else:
            continue
        if record and record.prefix == prefix:
            alike.append(record)
    return alike[0] if len(alike) == 1 else None


def _gone_recipes(workspace: Workspace, name: str, in_commit: Files) -> set[str]:
    names = set()
    for path in in_commit:
        if path.count("/") == 1:
            names.add(Path(path).stem)
    for lock in workspace.root.glob("recipes/*.lock"):
        names.add(lock.stem)
    if workspace.lock_directory(name).exists():  # the lock was renamed with the recipe
        for stamps in workspace.root.glob(f"out/*/{STAMPS}"):
            names.add(stamps.parent.name)
    return names.difference(workspace.names())
