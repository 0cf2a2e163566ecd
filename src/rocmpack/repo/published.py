"""What users have: the record of a version in a commit, in `out/` or in a clone."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from rocmpack.render.record import (
    DIRECTORY,
    Built,
    Fields,
    Files,
    Record,
    essence_of,
    record_of,
    without_version,
)
from rocmpack.repo.history import GitError, files_at, git, has_commit, is_in_git, plan_at
from rocmpack.repo.output import STAMPS, is_made_from
from rocmpack.repo.workspace import Workspace
from rocmpack.system.relations import Version
from rocmpack.tree.paths import installed

RECORD = ".rocmpack-record"
KEPT = ".rocmpack-published"  # the record of what was published, where no commit has it
BUILD_FILES = (".SRCINFO", "PKGBUILD", "*.spec")
_TELLING = (*BUILD_FILES, "*.install", STAMPS, RECORD)
_SRCINFO_LINE = re.compile(r"^[ \t]*(\w+?)(?:_x86_64)? =[ \t]*([^\r\n]*)", re.MULTILINE)
_SRCINFO_KEYS = ("depends", "optdepends", "provides", "conflicts", "replaces", "groups", "backup")
_SUBPACKAGE = re.compile(r"^%package\s+(-n\s+)?([\w.+-]+)", re.MULTILINE)


class Past(Struct, frozen=True):
    """What a new rendering follows."""

    rendered: Record | None  # what out/ holds
    published: Record | None
    has_git: bool
    is_committed: bool = False  # whether the last commit has `published` under this recipe's name

    @property
    def last(self) -> Record | None:
        """What a higher version would follow."""
        return self.published if self.has_git else self.rendered or self.published


def past_of(workspace: Workspace, plan: Plan) -> Past:
    name = plan.recipe.name
    root = workspace.root
    has_git = _is_kept_in_git(root)
    files = files_in(workspace.out(name), *_TELLING, KEPT)
    kept = _decoded(files.get(KEPT))
    # The record is written last, so without git it is of the last rendering that was finished.
    rendered = None if has_git else _decoded(files.get(RECORD))
    if not rendered and STAMPS in files:  # otherwise rocmpack did not write what is there
        rendered = _record_in(files, lambda: workspace.plan(name))

    if not (has_git and has_commit(root)):
        rendered = rendered or _before_renaming(workspace, plan, {})
        if not has_git and not kept and rendered and _is_bygone(workspace, name, rendered, files):
            kept = rendered
        return Past(rendered, kept, has_git)

    in_commit = files_at(root, "HEAD", "recipes", "out", names=["*.toml", STAMPS])
    if f"out/{name}/{STAMPS}" not in in_commit:
        rendered = rendered or _before_renaming(workspace, plan, in_commit)
        former = kept or rendered
        old_name = former.recipe if former else name
        if old_name != name and (published := record_at(root, old_name, "HEAD")):
            return Past(rendered, published, has_git)
    committed = record_at(root, name, "HEAD")
    return Past(rendered, committed or kept, has_git, is_committed=bool(committed))


def record_at(root: Path, name: str, reference: str) -> Record | None:
    found = files_at(root, reference, f"out/{name}/", names=_TELLING)
    files = {path.removeprefix(f"out/{name}/"): content for path, content in found.items()}
    return _record_in(files, lambda: plan_at(root, name, reference))


def record_of_clones(workspace: Workspace, name: str, clones: Iterable[Files]) -> Record | None:
    """The host's clone has the record of all builds, but each has the last word on its own."""
    records = [record for files in clones if (record := _record_in(files, lambda: None))]
    if not records:
        return None
    record = next((record for record in records if record.payload), records[0])
    for other in records:
        if other is not record:
            record = _corrected(record, other)
    return _with_listing(record, workspace, name)


def clone_directories(directory: Path, plan: Plan) -> dict[str, Path]:
    """A recipe with several builds, now or once, has a clone for each inside the directory."""
    is_clone = bool(files_in(directory, *BUILD_FILES))
    if len(plan.builds) > 1 or (not is_clone and files_in(directory / plan.recipe.name, STAMPS)):
        return {pkgbase: directory / pkgbase for pkgbase in plan.builds}
    return {plan.recipe.name: directory}


def published_in(clone: Path) -> Files:
    """Its last commit. Where there is none, what was there before rocmpack, or without git."""
    found = files_in(clone)
    if not is_in_git(clone):
        return found
    committed = files_at(clone, "HEAD", ".", names=_TELLING) if has_commit(clone) else {}
    committed = {name: content for name, content in committed.items() if "/" not in name}
    return committed if committed or STAMPS in found else found


def files_in(directory: Path, *patterns: str) -> dict[str, bytes]:
    """By default, those that tell what is built there."""
    paths = [path for pattern in patterns or _TELLING for path in directory.glob(pattern)]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def encoded(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def for_a_clone(record: Record, out: Path) -> bytes:
    assert record.payload
    whole = files_in(out, RECORD).get(RECORD, b"")
    payload = structs.replace(record.payload, listing={}, whole=_blob_id(whole))
    return encoded(structs.replace(record, payload=payload))


def stored_in(files: Files) -> Record | None:
    """The record, unless the files beside it have changed since, as under an older rocmpack."""
    stored = _decoded(files.get(RECORD))
    written = written_in(files)
    if stored and written and stored.recipe == written.recipe and _agrees(stored, written):
        return stored
    return None


def written_in(files: Files) -> Record | None:
    """What a .SRCINFO and a spec say, which may be written by hand. Nothing is run."""
    texts = {name: files[name].decode("utf-8-sig", errors="replace") for name in files}
    spec_name = min((name for name in files if name.endswith(".spec")), default="")
    srcinfo = texts.get(".SRCINFO", "")
    spec = texts.get(spec_name, "")
    version = _version_in(srcinfo) or _version_in(texts.get("PKGBUILD", "")) or _version_in(spec)
    pkgbase = pkgbase_in(files)
    if not (version and pkgbase):
        return None
    fields = _arch_fields(srcinfo, version)
    for package, rpm_name in _rpm_names(spec, pkgbase):
        fields.setdefault(package, {})["rpm.name"] = [rpm_name]
    essence = essence_of(files) or {"arch": ""}
    return Record(pkgbase, {pkgbase: Built(str(version), list(fields), essence)}, fields)


def pkgbase_in(files: Files) -> str:
    specs = [name.removesuffix(".spec") for name in files if name.endswith(".spec")]
    text = files.get(".SRCINFO", files.get("PKGBUILD", b"")).decode("utf-8-sig", errors="replace")
    named = re.search(r"""^[ \t]*pkg(?:base|name) ?=[ ("']*([\w@.+-]+)""", text, re.MULTILINE)
    return named[1] if named else min(specs, default="")


def followed(recipe: Recipe) -> Record | None:
    """The hand-written package that a recipe takes over."""
    if not recipe.follows:
        return None
    packages = list(recipe.follows.packages)
    return Record(packages[0], {packages[0]: Built(recipe.follows.version, packages, {})}, {})


def shipped_in(record: Record) -> list[Shipped]:
    payload = record.payload
    paths = defaultdict(set)
    for path, file in payload.files.items() if payload else ():
        if file.making != DIRECTORY:
            paths[file.package].add(installed(path))
    kinds = {record.recipe: "runtime", devel_name(record.recipe): "devel"}
    kinds |= payload.kinds if payload else {}
    gpus = payload.package_gpus if payload else {}
    shipped = []
    for build in record.builds.values():
        for name in build.packages:
            fields = record.fields[name]
            package = Shipped(
                name=name,
                rpm_name=fields.get("rpm.name", [name])[0],
                version=build.version,
                kind=kinds.get(name, "gpu" if "gfx" in name else "other"),
                formats=tuple(form for form in build.essence if f"{form}.name" in fields),
                gpus=tuple(gpus.get(name, ())),
                paths=frozenset(paths[name]) if name in paths else None,
            )
            shipped.append(package)
    # A clone has one format, and the package for all GPUs may be made only in the other.
    return [package for package in shipped if package.formats]


def _record_in(files: Files, plan_then: Callable[[], Plan | None]) -> Record | None:
    """Without a record, the recipe and lock that made these files must tell what was inside."""
    if stored := stored_in(files):
        return stored
    written = written_in(files)
    with suppress(RocmpackError):
        plan = plan_then()
        if plan and (not written or is_made_from(files.get(STAMPS, b""), plan)):
            planned = record_of(plan, render_builds(plan))
            return _corrected(planned, written) if written else planned
    return written


def _agrees(record: Record, written: Record) -> bool:
    build = written.builds[written.recipe]
    recorded = record.builds.get(written.recipe)
    return bool(recorded and recorded.version == build.version and not build.differs_from(recorded))


def _corrected(record: Record, written: Record) -> Record:
    """A record, with one build as its own files have it."""
    if _agrees(record, written):
        return record
    builds = record.builds | written.builds
    fields = {
        name: record.fields.get(name, {}) | written.fields.get(name, {})
        for build in builds.values()
        for name in build.packages
    }
    return structs.replace(record, builds=builds, fields=fields)


def _with_listing(record: Record, workspace: Workspace, name: str) -> Record:
    if not record.payload or not re.fullmatch("[0-9a-f]{40}", record.payload.whole):
        return record
    at_hand = files_in(workspace.out(name), RECORD, KEPT).values()
    content = {_blob_id(content): content for content in at_hand}.get(record.payload.whole)
    with suppress(GitError):
        content = content or git(workspace.root, "cat-file", "blob", record.payload.whole)
    whole = _decoded(content)
    return structs.replace(record, payload=whole.payload) if whole else record


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _decoded(content: bytes | None) -> Record | None:
    try:
        record = msgspec.json.decode(content or b"", type=Record)
    except (msgspec.DecodeError, UnicodeError):  # as after a merge
        return None
    packages = {name for build in record.builds.values() for name in build.packages}
    return record if record.recipe in record.builds and packages == record.fields.keys() else None


def _is_kept_in_git(root: Path) -> bool:
    """A repository around it, such as one of a home directory, counts only if it has recipes."""
    with suppress(GitError):
        if is_in_git(root):
            return (root / ".git").exists() or bool(git(root, "ls-files", "recipes"))
    return False


def _is_bygone(workspace: Workspace, name: str, rendered: Record, files: Files) -> bool:
    """Rendered under another name or by an older rocmpack, and so no trial of today's."""
    pins = workspace.pins(name)
    return rendered.recipe != name or bool(RECORD not in files and pins and pins.schema < SCHEMA)


def _before_renaming(workspace: Workspace, plan: Plan, in_commit: Files) -> Record | None:
    """What the one recipe rendered that has just gone, unless it had another prefix."""
    root = workspace.root
    gone = {Path(path).stem for path in in_commit if path.count("/") == 1}
    gone |= {path.stem for path in root.glob("recipes/*.lock")}
    if workspace.lock_directory(plan.recipe.name).exists():  # the lock was renamed with it
        gone |= {path.parent.name for path in root.glob(f"out/*/{STAMPS}")}
    records = []
    for name in sorted(gone - set(workspace.names())):
        files = files_in(workspace.out(name))
        if _is_hosts(files, name):
            records.append(_record_in(files, lambda: None))
        elif f"recipes/{name}.toml" in in_commit:
            records.append(record_at(root, name, "HEAD"))
    prefix = plan.recipe.prefix_at(plan.release)
    alike = [record for record in records if record and record.prefix == prefix]
    return alike[0] if len(alike) == 1 else None


def _is_hosts(files: Files, name: str) -> bool:
    """The heading of a separate build's files names another recipe than their directory."""
    heading = files.get("PKGBUILD") or files.get(f"{name}.spec", b"")
    return f"recipes/{name}.toml".encode() in heading


def _version_in(text: str) -> Version | None:
    """After a merge there may be two of each part, and the higher counts."""

    def highest(keys: str) -> str:
        values = re.findall(rf"^[ \t]*(?:{keys})[ \t]*(\w[\w.+~]*)", text, re.MULTILINE)
        return max(values, key=Version.parse, default="")

    version = highest("pkgver ?=|Version:")
    epoch = highest("epoch ?=|Epoch:") or "0"
    pkgrel = highest("pkgrel ?=|Release:") or "1"
    return Version.parse(f"{epoch}:{version}-{pkgrel}") if version else None


def _arch_fields(srcinfo: str, version: Version) -> Fields:
    """A package has the pkgbase's values of the keys that it does not give."""
    base: dict[str, list[str]] = defaultdict(list)
    sections: dict[str, Mapping[str, list[str]]] = {}
    section = base
    for key, value in _SRCINFO_LINE.findall(srcinfo):
        if key == "pkgname":
            section = sections[value] = defaultdict(list)
        else:
            section[key] += [without_version(value, version)] if value else []
    fields: Fields = {}
    for name, own in sections.items():
        fields[name] = {f"arch.{key}": own.get(key, base[key]) for key in _SRCINFO_KEYS}
        fields[name]["arch.name"] = [name]
    return fields


def _rpm_names(spec: str, pkgbase: str) -> Iterator[tuple[str, str]]:
    """Each package, and its name as an rpm."""
    if spec:
        yield pkgbase, pkgbase
    for is_whole_name, name in _SUBPACKAGE.findall(spec):
        rpm_name = name if is_whole_name else f"{pkgbase}-{name}"
        is_devel = name == "devel" and not is_whole_name
        yield devel_name(pkgbase) if is_devel else rpm_name, rpm_name
