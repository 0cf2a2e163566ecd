"""The packages' tree straight from the archives, as a directory or as an image layer."""

import os
import re
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rocmpack.formats.codec import zstd
from rocmpack.messages import RocmpackError, printable, some, suggestion
from rocmpack.plan.planner import Plan
from rocmpack.repo import atomic, journal
from rocmpack.repo.ownership import same_content
from rocmpack.staging.packages import write_packages
from rocmpack.staging.trees import merge_tree
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, shown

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


def stage_packages(
    plan: Plan, names: Sequence[str], archives: Mapping[str, Path], target: Path
) -> None:
    entries = plan.entries_of(*names)
    if not is_archive(target):
        with atomic.scratch_inside(target) as root:
            _refuse_another_rocm(target, entries)
            write_packages(plan, names, archives, root)
            merge_tree(root, target, entries)
        return
    with atomic.scratch_inside(target.parent) as root:
        write_packages(plan, names, archives, root)
        layer = root / target.name
        _write_layer(root, entries, layer, max(pin.built for pin in plan.sources))
        if os.path.lexists(target) and not target.is_dir() and not same_content(layer, target):
            journal.report(f"replaced {target}, which had other content")
        atomic.move(layer, target)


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


def is_archive(target: Path) -> bool:
    return target.name.lower().endswith(_WRITTEN)


def refuse_other_archives(target: Path) -> None:
    """Whoever names `layer.tgz` or `-` does not expect a directory."""
    if str(target) == "-":
        raise RocmpackError("stage does not write to standard output", "name a FILE.tar instead")
    if _OTHER_ARCHIVE.search(target.name) and not is_archive(target) and not target.is_dir():
        message = f"rocmpack does not write {target.suffix} archives"
        raise RocmpackError(message, "end the name in .tar or .tar.zst")


def _write_layer(root: Path, paths: Iterable[str], layer: Path, mtime: int) -> None:
    def settled(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=mtime, deep=False)

    is_compressed = layer.suffix.lower() == ".zst"
    with (
        zstd.open(layer, "wb") if is_compressed else layer.open("wb") as file,
        tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
    ):
        for path in sorted(paths):
            tar.add(f"{root}{path}", path[1:], recursive=False, filter=settled)
