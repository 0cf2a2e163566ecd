"""Testing packages: unpack them into a scratch directory, and run the checks there."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import structs

from rocmpack.commands.extract import extract_archives
from rocmpack.lint.contents import Contents, Origin, contents_of
from rocmpack.messages import RocmpackError, human_size
from rocmpack.plan.planner import Plan
from rocmpack.repo.workspace import Workspace
from rocmpack.staging.built import Artifact, as_one, is_package, modulefiles, read_artifact
from rocmpack.staging.packages import write_packages
from rocmpack.system.release import read_release
from rocmpack.trial.packages import Packages

_LARGE_TEMPORARY_FILES = "/var/tmp"  # /tmp is often in memory, and ROCm is many gigabytes


@contextmanager
def scratch_directory() -> Iterator[Path]:
    place = os.environ.get("TMPDIR") or _LARGE_TEMPORARY_FILES
    if not os.path.isdir(place) or os.statvfs(place).f_flag & os.ST_NOEXEC:
        message = f"{place} is no directory that programs can be run from"
        raise RocmpackError(message, "set TMPDIR to one")
    with tempfile.TemporaryDirectory(prefix="rocmpack-test-", dir=place) as scratch:
        yield Path(scratch).absolute()


def locked_packages(plan: Plan, archives: Mapping[str, Path], scratch: Path) -> Packages:
    """What the lock would give. `archives` has each source's place in the cache."""
    contents = contents_of(plan)
    origins = [_with_needs(origin, plan) for origin in contents.packages]
    _refuse_too_large(contents, scratch)
    (scratch / "all").mkdir()
    write_packages(plan, list(plan.packages), archives, scratch / "all")
    return Packages(structs.replace(contents, packages=origins), scratch / "all")


def built_packages(
    paths: Sequence[Path], workspace: Workspace, name: str | None, scratch: Path
) -> Packages:
    # `*.pkg.tar*` takes in the signatures that makepkg leaves beside the packages.
    files = [path for path in dict.fromkeys(paths) if path.suffix != ".sig"] or paths
    artifacts = list(map(_read_package, files))
    _refuse_what_is_no_set(artifacts)
    contents = _with_recipe(as_one(artifacts), workspace, name)
    if contents.rpms or contents.clashes:
        raise _not_together(contents)
    if len(modulefiles(contents.tree)) > 1:
        raise RocmpackError("these packages have several prefixes", "test one release at a time")
    _refuse_too_large(contents, scratch)
    extract_archives(files, scratch / "all")
    return Packages(contents, scratch / "all")


def _with_needs(origin: Origin, plan: Plan) -> Origin:
    """With what it asks of the distro, as a built package would say it."""
    needs = plan.packages[origin.name].needs
    names = [package.arch for package in (*needs.required, *needs.optional)]
    return structs.replace(origin, suggests=(*needs.sonames, *names))


def _read_package(path: Path) -> Artifact:
    hint = "give packages that makepkg or rpmbuild has built, or none to test the lock"
    try:
        artifact = read_artifact(path) if is_package(path) else None
    except RocmpackError as error:
        raise RocmpackError(error.message, hint) from error
    if artifact is None or artifact.format not in ("arch", "rpm"):
        raise RocmpackError(f"{path} is no Arch package and no rpm", hint)
    return artifact


def _refuse_what_is_no_set(artifacts: Sequence[Artifact]) -> None:
    if len({artifact.format for artifact in artifacts}) > 1:
        raise RocmpackError("these are both Arch packages and rpms", "test one kind at a time")
    names = Counter(artifact.origin.name for artifact in artifacts)
    for name, count in names.items():
        if count > 1:
            raise RocmpackError(f"there are {count} builds of {name}", "give only the newest")


def _not_together(contents: Contents) -> RocmpackError:
    if contents.rpms:
        message = f"{contents.rpms[0].name} is one of AMD's own rpms"
        return RocmpackError(message, "give only the packages that were built from them")
    clash = contents.clashes[0]
    message = f"{' and '.join(clash.holders)} cannot be installed together: both have {clash.path}"
    return RocmpackError(message, "test the packages of one recipe at a time")


def _with_recipe(contents: Contents, workspace: Workspace, name: str | None) -> Contents:
    """The named recipe's waivers apply, or else those of the one here that gives these packages."""
    names = {origin.name for origin in contents.packages}
    name = name or min(names.intersection(workspace.names()), default=None)
    if name is None:
        return contents
    releases = (read_release(origin.version) for origin in contents.packages)
    release = next(filter(None, releases), None)
    return structs.replace(contents, recipe=workspace.choose(name), release=release)


def _refuse_too_large(contents: Contents, scratch: Path) -> None:
    size = sum(entry.size for entry in contents.tree.entries.values() if not entry.twin)
    free = shutil.disk_usage(scratch).free
    if size > free:
        message = (
            f"the packages take {human_size(size)}, and {scratch.parent} has {human_size(free)}"
        )
        raise RocmpackError(message, "free some space, or set TMPDIR to a larger file system")
