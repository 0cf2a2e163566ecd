"""A smaller copy of a ROCm tree or a wheel, for some GPUs and applications."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from rocmpack.doctor.examine import diagnose_directory
from rocmpack.lint.rule import Report
from rocmpack.messages import RocmpackError
from rocmpack.needs.application import Application, read_application
from rocmpack.plan.slim import refuse_absent_gpus
from rocmpack.repo import atomic, journal
from rocmpack.slimming import wheels
from rocmpack.slimming.account import Change, sizes_of
from rocmpack.slimming.choice import left_out, lenders
from rocmpack.slimming.copying import Copy, copy_attributes
from rocmpack.slimming.source import read_source

_WHEEL = ".whl"


class Request(Struct, frozen=True):
    source: Path
    destination: Path
    gfx: Sequence[str]
    applications: Mapping[Path, Application]
    prunes: bool
    on_pruning: Callable[[str], None]


class Outcome(Struct, frozen=True):
    written: str
    gpus: tuple[str, ...]  # those that were named, and those whose files they are linked to
    sizes: dict[str, Change]
    removed: int  # files and links
    pruned: list[str]
    left_whole: dict[str, str]
    not_copied: list[str]  # pipes, sockets and devices
    report: Report  # what doctor finds in the copy and not in the source


def slim(request: Request) -> Outcome:
    destination = _free_destination(request.source, request.destination)
    with atomic.scratch_inside(destination.parent) as scratch:
        if request.source.is_dir():
            return _slim_directory(request, scratch, destination)
        return _slim_wheel(request, scratch, destination)


def _slim_directory(request: Request, scratch: Path, destination: Path) -> Outcome:
    copy = _copied(request, request.source.resolve(), scratch)
    outcome = _outcome(request, copy, str(request.destination))
    copy.settle_directories()
    _put_in_place(Path(copy.top), destination)
    copy_attributes(copy.source.top, str(destination))
    return outcome


def _slim_wheel(request: Request, scratch: Path, destination: Path) -> Outcome:
    whole = scratch / "whole" / request.source.stem
    wheels.unpack(request.source, whole)
    copy = _copied(request, whole, scratch)
    packed = scratch / "packed" / request.source.name
    packed.parent.mkdir()
    wheels.pack(request.source, Path(copy.top), packed)

    is_named = destination.suffix.lower() == _WHEEL
    written = request.destination if is_named else request.destination / packed.name
    outcome = _outcome(request, copy, str(written))
    before = request.source.stat().st_size
    outcome.sizes["wheel"] = Change(before, packed.stat().st_size)
    _put_in_place(packed if is_named else packed.parent, destination)
    return outcome


def _copied(request: Request, directory: Path, scratch: Path) -> Copy:
    applications = list(request.applications.values())
    homes = [application.directory for application in applications]
    source = read_source(directory, filter(None, homes))
    refuse_absent_gpus(request.gfx, source.tree, str(request.source))
    gfx = (*request.gfx, *lenders(source, request.gfx))
    gone = left_out(source, gfx, applications)
    to = scratch / "slimmed" / directory.name  # doctor's notes go by that name
    copy = Copy(source, str(to), gfx, gone)
    copy.write(request.prunes, request.on_pruning)
    wheels.correct_records(copy)
    return copy


def _outcome(request: Request, copy: Copy, written: str) -> Outcome:
    inside = copy.source.top + "/"
    entries = copy.source.entries
    return Outcome(
        written=written,
        gpus=copy.gfx,
        sizes=sizes_of(copy),
        removed=sum(entries[path].kind != "dir" for path in copy.gone),
        pruned=sorted(path.removeprefix(inside) for path in copy.pruned),
        left_whole={path.removeprefix(inside): why for path, why in copy.left_whole.items()},
        not_copied=[path.removeprefix(inside) for path in copy.source.special],
        report=_new_findings(request, Path(copy.source.top), Path(copy.top)),
    )


def _new_findings(request: Request, source: Path, copy: Path) -> Report:
    before = diagnose_directory(source, _applications_in(source, request), request.gfx)
    after = diagnose_directory(copy, _applications_in(copy, request), request.gfx)
    known = {(finding.rule, finding.subject) for finding in before.findings}
    new = [finding for finding in after.findings if (finding.rule, finding.subject) not in known]
    return Report(new, after.unchecked)


def _applications_in(tree: Path, request: Request) -> list[Application]:
    """One that lies in the source is read from `tree`, or its RUNPATH would lead to the source."""
    source = request.source.resolve()
    applications = []
    for typed, application in request.applications.items():
        path = typed.resolve()
        place = tree / os.path.relpath(path, source)
        if path.is_relative_to(source) and place.exists():
            applications.append(read_application(place, is_quick=True))
        else:
            applications.append(application)
    return applications


def _free_destination(source: Path, typed: Path) -> Path:
    destination = Path(os.path.realpath(typed))
    if not source.is_dir() and source.suffix.lower() != _WHEEL:
        raise RocmpackError(f"{source} is no directory and no wheel", "unpack it first")
    if source.is_dir() and typed.suffix.lower() == _WHEEL:
        raise RocmpackError(f"{source} is a directory, and gives no wheel", "name a directory")
    if destination.is_relative_to(source.resolve()):
        raise RocmpackError(f"{typed} lies in {source}", "choose a place outside it")
    is_empty = destination.is_dir() and not any(destination.iterdir())
    if destination.exists() and not is_empty:
        raise RocmpackError(f"{typed} is there already, and not empty", "choose a new name")
    if os.path.ismount(destination) or destination == Path.cwd():
        message = f"{typed} is a mount point or the current directory, so it cannot be replaced"
        raise RocmpackError(message, "name a new directory inside it")
    return destination


def _put_in_place(new: Path, destination: Path) -> None:
    """One rename, so that a kill leaves all of it or nothing."""
    with journal.transaction() as changes:
        if destination.is_dir():
            changes.on_failure(destination.mkdir)
            destination.rmdir()
        atomic.move(new, destination)
