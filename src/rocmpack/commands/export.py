"""Publishing: the gate, and the files for the AUR or for dist-git in clones kept elsewhere."""

import os
import re
from importlib import metadata
from pathlib import Path

from msgspec import Struct

from rocmpack.commands.diff import judge_upgrade
from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.published import Upgrade
from rocmpack.messages import RocmpackError, printable
from rocmpack.plan.builds import Build
from rocmpack.plan.planner import Plan
from rocmpack.plan.succession import remembering
from rocmpack.recipe.schema import PackageFormat
from rocmpack.recipe.standalone import IN_CLONE, PREFACE, standalone_text
from rocmpack.render.files import render_builds
from rocmpack.render.local import source_names
from rocmpack.render.record import Files, Record, record_of
from rocmpack.repo.clones import (
    Written,
    clone_directories,
    origin_of,
    public_address,
    published_in,
    record_for_a_clone,
    record_of_clones,
    write_clone,
)
from rocmpack.repo.history import installed_from
from rocmpack.repo.journal import report, transaction
from rocmpack.repo.output import checkout_of
from rocmpack.repo.published import shipped_in
from rocmpack.repo.workspace import Workspace
from rocmpack.repo.written import BUILD_FILES, RECORD, files_in, pkgbase_in, written_in
from rocmpack.report.changes import Changes, compare
from rocmpack.tree.paths import basename

_UNRENDERED = ("stale-lock", "stale-output", "older-templates")


class Exported(Struct, frozen=True):
    clones: list[Written]  # in the order to push
    changes: Changes | None  # None if nothing was published before
    findings: list[Finding]


def export(
    workspace: Workspace, plan: Plan, package_format: PackageFormat, directory: Path, reason: str
) -> Exported:
    out = workspace.out(plan.recipe.name)
    _refuse_wrong_place(workspace, plan, package_format, directory)
    clones = clone_directories(directory, plan)
    published = {
        pkgbase: _claim(clone, pkgbase, package_format) for pkgbase, clone in clones.items()
    }
    before = record_of_clones(published.values(), out)

    rendered = render_builds(plan, package_format)
    after = record_of(plan, rendered)
    findings = _judge(workspace, plan, before, after)
    _refuse_findings(findings, package_format, plan)

    preface = _preface(workspace)
    written = []
    for pkgbase, build in plan.builds.items():
        clone = clones[pkgbase]
        old_files = published[pkgbase]
        files = rendered[pkgbase]
        version = str(build.version)
        if build is plan.host:
            files[RECORD] = record_for_a_clone(after, out)
        elif _has_already(clone, old_files, files):
            written.append(Written(clone, version))
            continue
        files = _recipe_files(workspace, plan, build, preface) | files
        message = _message(build, old_files, reason)
        written.append(write_clone(clone, files, old_files, version, message))

    if before is None:
        return Exported(written, None, findings)
    _report_ended(before, after, directory)
    return Exported(written, compare(before, after), findings)


def _refuse_wrong_place(
    workspace: Workspace, plan: Plan, package_format: PackageFormat, directory: Path
) -> None:
    recipe = plan.recipe
    if not recipe.builds(package_format):
        message = f"{recipe.path} does not have {package_format} among its formats"
        raise RocmpackError(message, "add it there, or choose another --format")
    root = workspace.root.resolve()
    real = Path(os.path.realpath(directory))
    is_inside = real.is_relative_to(root / "out") or real.is_relative_to(root / "recipes")
    if real == root or is_inside:
        message = f"{directory} is part of the packaging repository"
        raise RocmpackError(message, "keep the clone beside the repository, and name that")
    builds = len(plan.builds)
    if builds > 1 and _is_one_clone(directory, plan, package_format):
        message = f"{directory} is one clone, and {recipe.path} has {builds} builds"
        hint = f"move it to DIR/{recipe.name}, and name DIR, which gets a clone for each"
        raise RocmpackError(message, hint)


def _is_one_clone(directory: Path, plan: Plan, package_format: PackageFormat) -> bool:
    """One of a new package is empty, and is known by its remote. The AUR takes no directories."""
    if files_in(directory, *BUILD_FILES):
        return True
    if package_format != "arch" or not (directory / ".git").exists():
        return False
    *_, last_part = re.split("[/:]", origin_of(directory))
    return last_part.removesuffix(".git") in plan.builds


def _claim(clone: Path, pkgbase: str, package_format: PackageFormat) -> Files:
    """Be the one writer in this package's clone. Returns what it has published."""
    with transaction() as journal:
        journal.claim(clone)
    published = published_in(clone)
    for files in (published, files_in(clone)):
        name = printable(pkgbase_in(files))
        if name and name != pkgbase:
            message = f"{clone} holds the package {name}, and the recipe gives {pkgbase}"
            raise RocmpackError(message, "name the clone of this package; the AUR has one for each")
    written = written_in(published)
    if written and package_format not in written.builds[pkgbase].essence:
        other = "rpm" if package_format == "arch" else "arch"
        message = f"{clone} has published {pkgbase} in the format {other}, not {package_format}"
        raise RocmpackError(message, f"pass --format {other}, or name another clone")
    if pkgbase_in(published) and not written:
        message = f"the version that {clone} has published cannot be read"
        raise RocmpackError(message, "commit a .SRCINFO there, or a spec with a plain Version")
    return published


def _judge(workspace: Workspace, plan: Plan, before: Record | None, after: Record) -> list[Finding]:
    checkout = checkout_of(workspace, plan)
    findings = judge_plan(plan, checkout).findings
    if before is None:
        return findings
    successor = remembering(plan, shipped_in(before), ())
    upgrade = Upgrade(before, after, is_export=True, to_carry=successor.lock.pins.earlier)
    return findings + judge_upgrade(upgrade, plan)


def _refuse_findings(findings: list[Finding], package_format: PackageFormat, plan: Plan) -> None:
    """What is published must be sound, an upgrade, and what was reviewed in out/."""
    unrendered = []
    errors = []
    for finding in findings:
        if finding.rule == "aur-refusal" and package_format != "arch":
            continue
        if finding.rule in _UNRENDERED:
            unrendered.append(finding)
        elif finding.severity == "error":
            errors.append(finding)
    blocking = unrendered or errors  # the errors may be gone once out/ is rendered
    if not blocking:
        return
    message = "nothing was exported"
    for finding in blocking:
        message += f"\n{finding.rule}: {finding.message}"
    remedy = blocking[0].hint.removesuffix(" when it suits you")
    waiver = f"to publish it as it is, add a [[waiver]] with a reason to {plan.recipe.path}"
    raise RocmpackError(message, f"{remedy}\n{waiver}")


def _has_already(clone: Path, published: Files, rendered: Files) -> bool:
    """A change to the recipe that leaves a separate build as it was is no news in its clone."""
    is_there = files_in(clone, *rendered) == rendered
    return is_there and files_in(clone) == published


def _preface(workspace: Workspace) -> str:
    """Where a co-maintainer or an adopter finds the rest."""
    url, commit = installed_from()
    if address := public_address(url):
        tool = f"{address}, commit {commit}"
    else:
        tool = f"version {metadata.version('rocmpack')}"
    origin = origin_of(workspace.root)
    repository = public_address(origin) or "it has no public address"
    lines = [
        "The other files here are generated from this recipe.",
        f"The tool: rocmpack, {tool}",
        f"The packaging repository: {repository}",
        "To carry on without that, run in an empty directory: rocmpack init --from THIS-CLONE",
    ]
    return "".join(f"{PREFACE}{line}\n" for line in lines)


def _recipe_files(workspace: Workspace, plan: Plan, build: Build, preface: str) -> dict[str, bytes]:
    """The recipe with its bases, and its local files, even those of another build or release."""
    recipe = plan.recipe.written or plan.recipe
    contents = {file.source: file.content for file in recipe.file if file.source}
    names = source_names(build)
    unused = sorted(source for source in contents if source not in names)
    for number, source in enumerate(unused, start=1):
        plain = re.sub("[^A-Za-z0-9_-]", "_", basename(source))
        names[source] = f"recipe-{number}-{plain[-80:]}"
    files = {names[source]: content for source, content in contents.items()}
    text = standalone_text(recipe.name, workspace.read, names)
    files[IN_CLONE] = f"{preface}\n{text}".encode()
    return files


def _message(build: Build, published: Files, reason: str) -> str:
    version = str(build.version)
    written = written_in(published)
    if written and written.version == version:
        return reason or f"Update the recipe of {version}"
    if not reason and build.pkgrel > 1:
        reason = build.changelog[0].reason
    if reason:
        return f"Update to {version}: {reason}"
    return f"Update to {version}"


def _report_ended(before: Record, after: Record, directory: Path) -> None:
    for pkgbase in before.builds:
        if pkgbase not in after.builds:
            report(
                f"the pkgbase {pkgbase} has ended, and {directory / pkgbase} is left as it is; "
                "push the others, then ask for it to be merged or deleted"
            )
