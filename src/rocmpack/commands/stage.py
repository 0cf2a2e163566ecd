"""The packages' tree straight from the archives, as a directory or as an image layer."""

import os
import re
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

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
from rocmpack.tree.paths import parent, shown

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
    findings = run("recipe", plan, recipe.path)
    findings += run("contents", contents_of(plan), recipe.path)
    errors = [finding for finding in findings if finding.severity == "error"]
    return in_order(unwaived(errors, recipe, plan.release))


def stage_tree(
    plan: Plan, names: Sequence[str], archives: Mapping[str, Path], target: Path
) -> None:
    entries = installed_by(plan, names)
    with atomic.scratch_inside(target) as root:
        _refuse_another_tree(target, plan.host.prefix, entries)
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
        is_taken = os.path.lexists(target) and not target.is_dir()
        if is_taken and not same_content(layer, target):
            copy = atomic.keep_copy(target)
            journal.report(f"{target} had other content, and is kept as {copy}")
        atomic.move(layer, target)


def _of_kind(plan: Plan, kind: str) -> list[str]:
    return [package.name for package in plan.packages.values() if package.kind == kind]


def _package_named(plan: Plan, typed: str) -> str:
    wanted = typed.strip().lower()
    for package in plan.packages.values():
        if wanted in (package.name.lower(), package.rpm_name.lower()):
            return package.name
    choices = some(plan.packages, limit=30)
    hint = suggestion(typed, plan.packages, f"choose from {choices}")
    raise RocmpackError(f"{plan.recipe.name} has no package {printable(typed)}", hint)


def _refuse_another_tree(target: Path, prefix: str, entries: Mapping[str, Entry]) -> None:
    """What it has and this one lacks would stay: in our directories, or as a link to them."""
    licences = [path for path in entries if parent(path) == LICENCES]
    found = _links_to(target / prefix.removeprefix("/"))
    for top in (prefix, *licences):
        found += (target / top.removeprefix("/")).rglob("*")
    for place in found:
        path = f"/{place.relative_to(target)}"
        if path not in entries:
            other = f"a ROCm with paths that this one does not, such as {shown(path)}"
            hint = "remove it first, or stage into another directory"
            raise RocmpackError(f"{target} has {other}", hint)


def _links_to(prefix: Path) -> list[Path]:
    links = filter(Path.is_symlink, prefix.parent.glob("*"))
    return [link for link in links if link.readlink().name == prefix.name]


def is_archive(target: Path) -> bool:
    return target.name.lower().endswith(_WRITTEN)


def refuse_other_archives(target: Path) -> None:
    """Whoever names `layer.tgz` or `-` does not expect a directory."""
    if str(target) == "-":
        raise RocmpackError("stage does not write to standard output", "name a FILE.tar instead")
    if is_archive(target) or target.is_dir():
        return
    if _OTHER_ARCHIVE.search(target.name):
        message = f"rocmpack does not write {target.suffix} archives"
        raise RocmpackError(message, "end the name in .tar or .tar.zst")


def _write_layer(root: Path, paths: Iterable[str], layer: Path, mtime: int) -> None:
    def settled(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=mtime, deep=False)

    opener: Any = zstd.open if layer.suffix.lower() == ".zst" else open
    with (
        opener(layer, "wb") as file,
        tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
    ):
        for path in sorted(paths):
            name = path.removeprefix("/")
            tar.add(root / name, name, recursive=False, filter=settled)
