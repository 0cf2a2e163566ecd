"""The packages' tree straight from the archives, as a directory or as an image layer."""

import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from rocmpack.formats.codec import zstd
from rocmpack.formats.tarball import member_path
from rocmpack.lock.pins import Pin
from rocmpack.messages import RocmpackError, printable, some, suggestion
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import ReplaceText
from rocmpack.plan.planner import Plan
from rocmpack.repo import atomic, journal
from rocmpack.repo.ownership import same_content
from rocmpack.staging.editing import apply_edit, detach
from rocmpack.staging.trees import Places, merge_tree, write_tree
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, installed, shown
from rocmpack.tree.tree import add_directories

_WRITTEN = (".tar", ".tar.zst")
_OTHER_ARCHIVE = re.compile(
    r"\.(tar\.\w+|t?(gz|xz|zst|bz2)|tbz|zstd|lz4|zip|7z|cpio|sqsh|squashfs|rpm|deb)$", re.IGNORECASE
)


def choose_packages(plan: Plan, typed: Sequence[str], with_devel: bool) -> list[str]:
    """Those named, or else the runtime package, with the siblings that they require."""
    names = [_package_named(plan, name) for name in typed] or [plan.runtime.name]
    if with_devel:
        names += [package.name for package in plan.packages.values() if package.kind == "devel"]
    return plan.with_required(*names)


def pins_for(plan: Plan, entries: Mapping[str, Entry]) -> list[Pin]:
    """The archives that staging these entries reads."""
    used = {placement.archive for placement in _files_to_write(plan, entries)}
    return [pin for pin in plan.sources if pin.name in used]


def stage_entries(
    plan: Plan, entries: Mapping[str, Entry], archives: Mapping[str, Path], target: Path
) -> None:
    with atomic.scratch_inside(target.parent if is_archive(target) else target) as scratch:
        if not is_archive(target):
            _refuse_another_rocm(target, entries)
        root = scratch / "root"
        _write(plan, entries, archives, root)
        if is_archive(target):
            layer = scratch / target.name
            write_layer(root, entries, layer, max(pin.built for pin in plan.sources))
            if os.path.lexists(target) and not target.is_dir() and not same_content(layer, target):
                journal.report(f"replaced {target}, which had other content")
            atomic.move(layer, target)
        else:
            merge_tree(root, target, entries)


def _package_named(plan: Plan, typed: str) -> str:
    for package in plan.packages.values():
        if typed.strip().lower() in (package.name.lower(), package.rpm_name.lower()):
            return package.name
    hint = suggestion(typed, plan.packages, f"choose from {some(plan.packages, limit=30)}")
    raise RocmpackError(f"{plan.recipe.name} has no package {printable(typed)}", hint)


def _refuse_another_rocm(target: Path, entries: Mapping[str, Entry]) -> None:
    """Staging over it would mix the two."""
    for directory, _, names in os.walk(f"{target}{PREFIX}"):
        for name in names:
            path = f"{directory}/{name}".removeprefix(str(target))
            if path not in entries:
                other = f"a ROCm with files that this one does not, such as {shown(path)}"
                hint = "remove it first, or stage into another directory"
                raise RocmpackError(f"{target} has {other}", hint)


def _files_to_write(plan: Plan, entries: Mapping[str, Entry]) -> list[Placement]:
    """A text edit is judged on all its files, as in a build, even if only some are staged."""
    paths = {path for path, entry in entries.items() if entry.kind == "file"}
    for edit in plan.edits.in_order:
        if isinstance(edit, ReplaceText):
            paths.update(edit.paths)
    return [plan.placements[path] for path in sorted(paths)]


def _write(
    plan: Plan, entries: Mapping[str, Entry], archives: Mapping[str, Path], root: Path
) -> None:
    files = _files_to_write(plan, entries)
    written = dict(entries) | {file.entry.path: file.entry for file in files}
    add_directories(written, list(written))
    contents = {archives[name]: places for name, places in _places(plan, files).items()}
    root.mkdir()
    write_tree(root, written, contents, lambda: _finish_files(plan, files, root))
    # What was only written for an edit's sake.
    for path in sorted(written.keys() - entries.keys(), reverse=True):
        remove = os.rmdir if written[path].kind == "dir" else os.unlink
        remove(f"{root}{path}")


def _places(plan: Plan, files: Collection[Placement]) -> dict[str, Places]:
    """Where the content of each archive goes, by its name."""
    by_archive = defaultdict(list)
    # Licence copies come last, since the first entry of a group gives its mode.
    for file in sorted(files, key=lambda file: bool(file.copy_of)):
        by_archive[file.archive].append(file)
    pins = [pin for pin in plan.sources if pin.name in by_archive]
    return {pin.name: _places_in(plan, pin, by_archive[pin.name]) for pin in pins}


def _places_in(plan: Plan, pin: Pin, files: Collection[Placement]) -> Places:
    pins = plan.lock.pins
    twins = {
        installed(entry.path, pins.prefix): installed(entry.twin, pins.prefix)
        for entry in plan.lock.inventories[pin.name]
        if entry.twin
    }
    places = defaultdict(list)
    for file in files:
        source = twins.get(file.source, file.source)
        if pins.format == "tarball":
            source = member_path(source, pin.enclosing)
        places[source].append(file.entry)
    return places


def _finish_files(plan: Plan, files: Collection[Placement], root: Path) -> None:
    places = {file.entry.path: Path(f"{root}{file.entry.path}") for file in files}
    for file in files:
        place = places[file.entry.path]
        if not file.archive:
            place.write_bytes(file.content)
            place.chmod(file.entry.mode)
        elif file.copy_of:
            detach(place)  # it was unpacked as a hard link to the original
            place.chmod(file.entry.mode)
    for edit in plan.edits.in_order:
        apply_edit(edit, {path: places[path] for path in edit.paths if path in places})


def is_archive(target: Path) -> bool:
    return target.name.lower().endswith(_WRITTEN)


def refuse_other_archives(target: Path) -> None:
    """Whoever names `layer.tgz` or `-` does not expect a directory."""
    if str(target) == "-":
        raise RocmpackError("stage does not write to standard output", "name a FILE.tar instead")
    if _OTHER_ARCHIVE.search(target.name) and not is_archive(target) and not target.is_dir():
        message = f"rocmpack does not write {target.suffix} archives"
        raise RocmpackError(message, "end the name in .tar or .tar.zst")


def write_layer(root: Path, paths: Iterable[str], layer: Path, mtime: int) -> None:
    def settled(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime = mtime
        return member

    is_compressed = layer.suffix.lower() == ".zst"
    with (
        zstd.open(layer, "wb") if is_compressed else layer.open("wb") as file,
        tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
    ):
        for path in sorted(paths):
            tar.add(f"{root}{path}", path[1:], recursive=False, filter=settled)
