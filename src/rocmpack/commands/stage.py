"""The packages' tree straight from the archives, as a directory or as an image layer."""

import os
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rocmpack.formats.codec import zstd
from rocmpack.lint.contents import contents_of
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.runner import check_waivers, run, unwaived
from rocmpack.messages import RocmpackError, printable, some, suggestion
from rocmpack.plan.host import LICENCES
from rocmpack.plan.planner import Plan
from rocmpack.repo import atomic, journal
from rocmpack.repo.ownership import same_content
from rocmpack.staging.packages import installed_by, write_packages
from rocmpack.staging.trees import merge_tree
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import basename, parent, shown

_WRITTEN = (".tar", ".tar.zst")
_OTHER_ARCHIVE = re.compile(
    r"\.(tar\.\w+|t?(gz|xz|zst|bz2)|tbz|zstd|lz4|zip|7z|cpio|sqsh|squashfs|rpm|deb)$", re.IGNORECASE
)


def choose_packages(plan: Plan, typed: Sequence[str], with_devel: bool) -> list[str]:
    """As a package manager would: those named, what they require, and kernels for runtime."""
    names = [_package_named(plan, name) for name in typed] or [plan.runtime.name]
    if with_devel:
        names += _of_kind(plan, "devel")
    chosen = plan.with_required(*names)
    for_gpus = _of_kind(plan, "gpu")
    if plan.runtime.name in chosen and set(for_gpus).isdisjoint(chosen):
        return plan.with_required(*chosen, *for_gpus)
    return chosen


def errors_of(plan: Plan) -> list[Finding]:
    """Those of lint's that are about the files, and not about out/."""
    recipe = plan.recipe
    check_waivers(recipe)
    findings = run("recipe", plan, recipe.path) + run("contents", contents_of(plan), recipe.path)
    errors = [finding for finding in findings if finding.severity == "error"]
    return in_order(unwaived(errors, recipe, plan.release))


def stage_tree(
    plan: Plan, names: Sequence[str], archives: Mapping[str, Path], target: Path
) -> None:
    entries = installed_by(plan, names)
    with atomic.scratch_inside(target) as root:
        if foreign := next(_foreign_paths(target, plan.host.prefix, entries), None):
            other = f"a ROCm with paths that this one does not, such as {shown(foreign)}"
            hint = "remove it first, or stage into another directory"
            raise RocmpackError(f"{target} has {other}", hint)
        write_packages(plan, names, archives, root)
        merge_tree(root, target, entries)


def stage_layer(
    plan: Plan, names: Sequence[str], archives: Mapping[str, Path], target: Path
) -> None:
    with atomic.scratch_inside(target.parent) as root:
        write_packages(plan, names, archives, root)
        layer = root / target.name
        newest = max(pin.built for pin in plan.sources)
        _write_layer(root, installed_by(plan, names), layer, newest)
        if os.path.lexists(target) and not target.is_dir() and not same_content(layer, target):
            journal.report(f"{target} had other content, and is kept as {atomic.keep_copy(target)}")
        atomic.move(layer, target)


def _of_kind(plan: Plan, kind: str) -> list[str]:
    return [package.name for package in plan.packages.values() if package.kind == kind]


def _package_named(plan: Plan, typed: str) -> str:
    for package in plan.packages.values():
        if typed.strip().lower() in (package.name.lower(), package.rpm_name.lower()):
            return package.name
    hint = suggestion(typed, plan.packages, f"choose from {some(plan.packages, limit=30)}")
    raise RocmpackError(f"{plan.recipe.name} has no package {printable(typed)}", hint)


def _foreign_paths(target: Path, prefix: str, entries: Mapping[str, Entry]) -> Iterator[str]:
    """What an earlier tree would leave behind: in our own directories, or as a link to them."""
    licences = [path for path in entries if parent(path) == LICENCES]
    found = []
    for top in (prefix, *licences):
        for directory, subdirectories, files in os.walk(f"{target}{top}"):
            found += [f"{directory}/{name}" for name in (*subdirectories, *files)]
    for beside in Path(f"{target}{parent(prefix)}").glob("*"):
        if beside.is_symlink() and basename(os.readlink(beside)) == basename(prefix):
            found.append(f"{target}{parent(prefix)}/{beside.name}")
    paths = (place.removeprefix(str(target)) for place in found)
    return (path for path in paths if path not in entries)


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
