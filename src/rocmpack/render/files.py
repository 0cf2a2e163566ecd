"""A plan as the files in each `out/PKGBASE`."""

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.render.metadata import Metadata, metadata_of
from rocmpack.render.pkgbuild import arch_files
from rocmpack.render.spec import rpm_files
from rocmpack.render.steps import Script
from rocmpack.render.template import fill


def render_builds(plan: Plan, only: PackageFormat | None = None) -> dict[str, dict[str, bytes]]:
    """The files of each `out/PKGBASE` or, of those, `only` what the AUR or a dist-git needs."""
    formats = set(plan.recipe.formats)
    if only:
        formats &= {only}
    if not formats:
        return {pkgbase: {} for pkgbase in plan.builds}
    metadata = metadata_of(plan)
    common = {
        "LICENSE": fill("LICENSE", recipe=plan.recipe),
        ".gitignore": fill("gitignore"),
        ".gitattributes": fill("gitattributes"),
    }
    rendered = {}
    for pkgbase, build in plan.builds.items():
        script = Script(plan.lock, build)
        texts = common | _own_texts(plan, script, metadata, formats)
        files = {name: text.encode() for name, text in texts.items()}
        rendered[pkgbase] = files | script.local
    return rendered


def _own_texts(
    plan: Plan, script: Script, metadata: dict[str, Metadata], formats: set[PackageFormat]
) -> dict[str, str]:
    for_arch = []
    for_rpm = {}
    for name, package in script.build.packages.items():
        for_rpm[name] = metadata[name].rpm
        if "arch" in package.formats:
            for_arch.append(metadata[name].arch)
    texts: dict[str, str] = {}
    if "arch" in formats:
        texts |= arch_files(plan, script, for_arch)
    if "rpm" in formats:
        texts |= rpm_files(plan, script, for_rpm)
    return texts
