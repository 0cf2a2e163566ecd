"""Publishing: the gate, and the files for the AUR or for dist-git in clones kept elsewhere."""

import os
import re
import shlex
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct

from rocmpack.commands.diff import judge_upgrade
from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.rules.published import Upgrade
from rocmpack.lint.rules.repository import INPUTS
from rocmpack.messages import RocmpackError, printable
from rocmpack.plan.builds import Build
from rocmpack.plan.planner import Plan
from rocmpack.plan.succession import remembering
from rocmpack.recipe.schema import PackageFormat
from rocmpack.recipe.standalone import IN_CLONE, PREFACE, standalone_text
from rocmpack.render.files import render_builds
from rocmpack.render.local import source_names
from rocmpack.render.record import Files, Record, record_of
from rocmpack.repo.history import GitError, files_at, git, has_commit, installed_from, is_in_git
from rocmpack.repo.journal import report, transaction
from rocmpack.repo.output import STAMPS, checkout_of, parse_stamps, stamped_files, write_stamped
from rocmpack.repo.published import (
    BUILD_FILES,
    RECORD,
    clone_directories,
    files_in,
    for_a_clone,
    pkgbase_in,
    published_in,
    record_of_clones,
    shipped_in,
    written_in,
)
from rocmpack.repo.workspace import Workspace
from rocmpack.report.changes import Changes, compare
from rocmpack.tree.paths import basename

_UNRENDERED = ("stale-lock", "stale-output", "older-templates")
_OPTIONAL = (".gitignore", ".nvchecker.toml", "LICENSE")  # no build reads these
# A user name, a password and a query are left out, since any of them may be a credential.
_REMOTE = re.compile(r"(?:https?|ssh|git)://(?:[^/]*@)?([\w.-]+(?::\d+)?)/([\w./~+-]+)(?:[?#].*)?")
_SCP_REMOTE = re.compile(r"(?:[^/]*@)?([\w-]+\.[\w.-]+):/?(\w[\w./~+-]*)")


class Clone(Struct, frozen=True):
    directory: Path
    version: str
    changed: list[str] = []
    removed: list[str] = []
    commands: list[str] = []  # shell lines that stage the exported files and no others, and commit


class Exported(Struct, frozen=True):
    clones: list[Clone]  # in the order to push
    changes: Changes | None  # None if nothing was published before
    findings: list[Finding]


def export(
    workspace: Workspace, plan: Plan, package_format: PackageFormat, directory: Path, reason: str
) -> Exported:
    _refuse_wrong_place(workspace, plan, package_format, directory)
    directories = clone_directories(directory, plan)
    published = {pkgbase: _claim(clone, pkgbase) for pkgbase, clone in directories.items()}
    before = record_of_clones(workspace, plan.recipe.name, published.values())

    rendered = render_builds(plan, package_format)
    record = record_of(plan, rendered)
    findings = _judge(workspace, plan, before, record)
    _refuse_findings(findings, package_format, plan)

    preface = _preface(workspace)
    clones = []
    for pkgbase, build in plan.builds.items():
        clone = directories[pkgbase]
        if build is not plan.host and _has_already(clone, published[pkgbase], rendered[pkgbase]):
            clones.append(Clone(clone, str(build.version)))
            continue
        files = _recipe_files(workspace, plan, build, preface) | rendered[pkgbase]
        if build is plan.host:
            files[RECORD] = for_a_clone(record, workspace.out(pkgbase))
        clones.append(_write(clone, files, published[pkgbase], build, reason))
    if before:
        _report_ended(before, record, directory)
    return Exported(clones, compare(before, record) if before else None, findings)


def _refuse_wrong_place(
    workspace: Workspace, plan: Plan, package_format: PackageFormat, directory: Path
) -> None:
    if not plan.recipe.builds(package_format):
        message = f"{plan.recipe.path} does not have {package_format} among its formats"
        raise RocmpackError(message, "add it there, or choose another --format")
    root = workspace.root.resolve()
    real = Path(os.path.realpath(directory))
    if real == root or real.is_relative_to(root / "out") or real.is_relative_to(root / "recipes"):
        message = f"{directory} is part of the packaging repository"
        raise RocmpackError(message, "keep the clone beside the repository, and name that")
    if len(plan.builds) > 1 and _is_one_clone(directory, plan, package_format):
        message = f"{directory} is one clone, and {plan.recipe.path} has {len(plan.builds)} builds"
        hint = f"move it to DIR/{plan.recipe.name}, and name DIR, which gets a clone for each"
        raise RocmpackError(message, hint)


def _is_one_clone(directory: Path, plan: Plan, package_format: PackageFormat) -> bool:
    """One of a new package is empty, and is known by its remote. The AUR takes no directories."""
    if files_in(directory, *BUILD_FILES):
        return True
    pkgbase = re.split("[/:]", _origin_of(directory))[-1].removesuffix(".git")
    return package_format == "arch" and (directory / ".git").exists() and pkgbase in plan.builds


def _origin_of(directory: Path) -> str:
    with suppress(GitError):
        url = git(directory, "config", "--get", "remote.origin.url")
        return url.decode(errors="replace").strip()
    return ""


def _claim(clone: Path, pkgbase: str) -> Files:
    """Be the one writer in this package's clone. Returns what it has published."""
    with transaction() as journal:
        journal.claim(clone)
    published = published_in(clone)
    for name in map(pkgbase_in, (published, files_in(clone))):
        if name and name != pkgbase:
            message = f"{clone} holds the package {printable(name)}, and the recipe gives {pkgbase}"
            raise RocmpackError(message, "name the clone of this package; the AUR has one for each")
    if pkgbase_in(published) and not written_in(published):
        message = f"the version that {clone} has published cannot be read"
        raise RocmpackError(message, "commit a .SRCINFO there, or a spec with a plain Version")
    return published


def _judge(workspace: Workspace, plan: Plan, before: Record | None, after: Record) -> list[Finding]:
    findings = judge_plan(plan, checkout_of(workspace, plan)).findings
    if before is None:
        return findings
    to_carry = remembering(plan, shipped_in(before), ()).lock.pins.earlier
    upgrade = Upgrade(before, after, is_export=True, to_carry=to_carry)
    return findings + judge_upgrade(upgrade, plan)


def _refuse_findings(findings: list[Finding], package_format: PackageFormat, plan: Plan) -> None:
    """What is published must be sound, an upgrade, and what was reviewed in out/."""
    blocking = [
        finding
        for finding in findings
        if finding.severity == "error" or finding.rule == "older-templates"
        if finding.rule != "aur-refusal" or package_format == "arch"
    ]
    if not blocking:
        return
    # What else is found may be gone once out/ is rendered.
    blocking = [finding for finding in blocking if finding.rule in _UNRENDERED] or blocking
    lines = [f"{finding.rule}: {finding.message}" for finding in blocking]
    remedy = blocking[0].hint.removesuffix(" when it suits you")
    waiver = f"to publish it as it is, add a [[waiver]] with a reason to {plan.recipe.path}"
    raise RocmpackError("\n".join(["nothing was exported", *lines]), f"{remedy}\n{waiver}")


def _preface(workspace: Workspace) -> str:
    """Where a co-maintainer or an adopter finds the rest."""
    url, commit = installed_from()
    tool = f"{_public(url)}, commit {commit}" if _public(url) else f"version {version('rocmpack')}"
    repository = _public(_origin_of(workspace.root))
    lines = [
        "The other files here are generated from this recipe.",
        f"The tool: rocmpack, {tool}",
        f"The packaging repository: {repository or 'it has no public address'}",
        "To carry on without that, run in an empty directory: rocmpack init --from THIS-CLONE",
    ]
    return "".join(f"{PREFACE}{line}\n" for line in lines)


def _recipe_files(workspace: Workspace, plan: Plan, build: Build, preface: str) -> dict[str, bytes]:
    """The recipe with its bases, and its local files, even those of another build or release."""
    names = source_names(build)
    recipe = plan.recipe.written or plan.recipe
    contents = {file.source: file.content for file in recipe.file if file.source}
    for number, source in enumerate(sorted(contents.keys() - names.keys()), start=1):
        names[source] = f"recipe-{number}-{re.sub('[^A-Za-z0-9_-]', '_', basename(source))[-80:]}"
    text = standalone_text(plan.recipe.name, workspace.read, names)
    files = {names[source]: content for source, content in contents.items()}
    return files | {IN_CLONE: f"{preface}\n{text}".encode()}


def _public(remote: str) -> str:
    """Where others find a git remote. Empty for a path, or a host that only this machine knows."""
    found = _REMOTE.fullmatch(remote) or _SCP_REMOTE.fullmatch(remote)
    if not found or "." not in found[1]:
        return ""
    host = found[1] if remote.startswith("http") else found[1].partition(":")[0]
    return f"https://{host}/{found[2]}"


def _has_already(clone: Path, published: Files, rendered: Files) -> bool:
    """A change to the recipe that leaves a separate build as it was is no news in its clone."""
    is_there = files_in(clone, *rendered) == rendered
    return is_there and files_in(clone) == published


def _message(build: Build, published: Files, reason: str) -> str:
    written = written_in(published)
    if written and written.version == str(build.version):
        return reason or f"Update the recipe of {build.version}"
    if build.pkgrel > 1:
        reason = reason or build.changelog[0].reason
    return f"Update to {build.version}: {reason}" if reason else f"Update to {build.version}"


def _write(clone: Path, files: Files, published: Files, build: Build, reason: str) -> Clone:
    former = {*stamped_files(clone), *parse_stamps(published.get(STAMPS, b""))}
    paths = write_stamped(clone, files, optional=_OPTIONAL)
    removed = sorted(former - {*files, INPUTS})
    return Clone(
        directory=clone,
        version=str(build.version),
        changed=[path.name for path in paths if path.name in files],
        removed=removed,
        commands=_commit_commands(clone, removed, _message(build, published, reason)),
    )


def _commit_commands(clone: Path, removed: list[str], message: str) -> list[str]:
    """None if the last commit has it all."""
    files = {name: (clone / name).read_bytes() for name in (*stamped_files(clone), STAMPS)}
    commands = []
    if not is_in_git(clone):
        commands.append(["init", "-q", "--initial-branch=master"])
    elif has_commit(clone) and files_at(clone, "HEAD", *files) == files:
        return []
    commands.append(["add", "--force", "--", *files])
    if with_crlf := [name for name in files if b"\r\n" in files[name]]:
        # git may have converted them before the clone had .gitattributes.
        commands.append(["add", "--renormalize", "--", *with_crlf])
    if removed:
        commands.append(["rm", "-q", "--cached", "--ignore-unmatch", "--", *removed])
    commands.append(["commit", "-m", message])
    return [shlex.join(["git", "-C", str(clone), *command]) for command in commands]


def _report_ended(before: Record, after: Record, directory: Path) -> None:
    for pkgbase in sorted(before.builds.keys() - after.builds.keys()):
        report(
            f"the pkgbase {pkgbase} has ended, and {directory / pkgbase} is left as it is; "
            "push the others, then ask for it to be merged or deleted"
        )
