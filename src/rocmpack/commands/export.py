"""Publishing: the files for the AUR or for dist-git, written into a clone kept elsewhere."""

import os
import re
import shlex
from pathlib import Path

from msgspec import Struct

from rocmpack.commands.lint import judge_plan
from rocmpack.lint.rule import Finding
from rocmpack.lint.runner import find_rule
from rocmpack.messages import RocmpackError
from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.render.files import render_builds
from rocmpack.repo.journal import report, transaction
from rocmpack.repo.output import STAMPS, checkout_of, stamped_files, write_stamped
from rocmpack.repo.workspace import Workspace
from rocmpack.system.relations import Version

_OPTIONAL = (".gitignore", ".nvchecker.toml", "LICENSE")  # no build reads these


class Exported(Struct, frozen=True):
    version: str
    files: list[str]  # all that belong in the commit
    changed: list[str]
    removed: list[str]
    findings: list[Finding]


def export(
    workspace: Workspace, plan: Plan, package_format: PackageFormat, directory: Path
) -> Exported:
    if not plan.recipe.builds(package_format):
        message = f"{plan.recipe.path} does not have {package_format} among its formats"
        raise RocmpackError(message, "add it there, or choose another --format")
    _refuse_own_directories(workspace, directory)
    checkout = checkout_of(workspace, plan)
    findings = judge_plan(plan, checkout).findings
    _refuse_unsettled(findings, package_format)

    files = render_builds(plan, package_format)[plan.recipe.name]
    with transaction() as journal:
        journal.claim(directory)
        before = _srcinfo_in(directory) if package_format == "arch" else {}
        _refuse_other_package(plan, before, directory)
        former = stamped_files(directory)
        paths = write_stamped(directory, files, checkout.inputs, _OPTIONAL)
        changed = [path.name for path in paths if path.name in files]
        if "PKGBUILD" in changed:
            _report_unraised_version(plan, before, directory)
    return Exported(
        version=str(plan.version),
        files=[*stamped_files(directory), STAMPS],
        changed=changed,
        removed=[name for name in former if name not in files],
        findings=findings,
    )


def commit_commands(exported: Exported, directory: Path) -> list[str]:
    """Shell lines that stage the exported files and no others, and commit."""
    git = ["git", "-C", str(directory)]
    commands = [[*git, "add", "--force", "--", *exported.files]]
    if exported.removed:
        commands.append([*git, "rm", "-q", "--cached", "--ignore-unmatch", "--", *exported.removed])
    commands.append([*git, "commit", "-m", f"Update to {exported.version}"])
    return [shlex.join(command) for command in commands]


def _refuse_own_directories(workspace: Workspace, directory: Path) -> None:
    root = workspace.root.resolve()
    real = Path(os.path.realpath(directory))
    if real == root or real.is_relative_to(root / "out") or real.is_relative_to(root / "recipes"):
        message = f"{directory} is part of the packaging repository"
        raise RocmpackError(message, "keep the clone beside the repository, and name that")


def _refuse_unsettled(findings: list[Finding], package_format: PackageFormat) -> None:
    """What is published must be what was reviewed in out/."""
    for finding in findings:
        if finding.rule == "aur-refusal" and package_format != "arch":
            continue
        if finding.severity == "error" and find_rule(finding.rule).scope == "repository":
            raise RocmpackError(finding.message, finding.hint)


def _srcinfo_in(directory: Path) -> dict[str, str]:
    """The name and the version that a clone of the AUR holds."""
    path = directory / ".SRCINFO"
    text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    return dict(re.findall(r"^\s*(pkgbase|epoch|pkgver|pkgrel) = (\S+)", text, re.MULTILINE))


def _refuse_other_package(plan: Plan, before: dict[str, str], directory: Path) -> None:
    name = before.get("pkgbase", plan.recipe.name)
    if name != plan.recipe.name:
        message = f"{directory} holds the package {name}, and the recipe is {plan.recipe.name}"
        raise RocmpackError(message, "name the clone of this package; the AUR has one for each")


def _report_unraised_version(plan: Plan, before: dict[str, str], directory: Path) -> None:
    if "pkgver" not in before:
        return
    had = Version.parse(f"{before.get('epoch', 0)}:{before['pkgver']}-{before.get('pkgrel', 1)}")
    if not had < plan.version:
        report(
            f"{directory} had {had}, so {plan.version} is no upgrade for its users; "
            "run rocmpack render --pkgrel N, or raise the recipe's epoch"
        )
