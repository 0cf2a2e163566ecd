"""A plan as the files in each `out/PKGBASE`."""

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.render.metadata import metadata_of
from rocmpack.render.pkgbuild import arch_files
from rocmpack.render.spec import rpm_files
from rocmpack.render.steps import Script
from rocmpack.render.template import fill


def render_builds(plan: Plan, only: PackageFormat | None = None) -> dict[str, dict[str, bytes]]:
    """The files of each `out/PKGBASE` or, of those, `only` what the AUR or a dist-git needs."""
    formats = set(plan.recipe.formats) & {only} if only else set(plan.recipe.formats)
    if not formats:
        return {pkgbase: {} for pkgbase in plan.builds}
    metadata = metadata_of(plan)
    common = {
        "LICENSE": fill("LICENSE", recipe=plan.recipe),
        ".gitignore": fill("gitignore"),
        ".gitattributes": fill("gitattributes"),
    }
    in_arch = plan.packages_in("arch")
    rendered = {}
    for pkgbase, build in plan.builds.items():
        script = Script(plan.lock, build)
        texts = dict(common)
        if "arch" in formats:
            packages = [metadata[name].arch for name in build.packages if name in in_arch]
            texts |= arch_files(plan, script, packages)
        if "rpm" in formats:
            texts |= rpm_files(plan, script, {name: metadata[name].rpm for name in build.packages})
        rendered[pkgbase] = {name: text.encode() for name, text in texts.items()} | script.local
    return rendered
