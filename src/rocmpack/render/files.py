"""A plan as the files in `out/NAME`."""

import hashlib

from msgspec import Struct

from rocmpack.plan.planner import Plan
from rocmpack.recipe.schema import PackageFormat
from rocmpack.render.division import Division
from rocmpack.render.metadata import Metadata, metadata_of
from rocmpack.render.pkgbuild import OPTIONS, arch_base, message_lines, srcinfo, with_carch
from rocmpack.render.rpmlint import filters_of
from rocmpack.render.sources import PRUNER, local_sources
from rocmpack.render.spec import rpm_base
from rocmpack.render.steps import Steps, steps_of
from rocmpack.render.template import fill
from rocmpack.render.watch import nvchecker_entry


class _Build(Struct, frozen=True):
    """What the PKGBUILD and the spec are both made from."""

    plan: Plan
    metadata: dict[str, Metadata]
    division: Division
    steps: Steps
    local_sums: dict[str, str]

    def fill(self, template: str, **values: object) -> str:
        return fill(
            template,
            recipe=self.plan.recipe,
            pins=self.plan.lock.pins,
            archives=self.plan.sources,
            local_sums=self.local_sums,
            steps=self.steps,
            pruner=PRUNER,
            **values,
        )


def render_builds(plan: Plan, only: PackageFormat | None = None) -> dict[str, dict[str, bytes]]:
    """The files of each `out/PKGBASE` or, of those, `only` what the AUR or a dist-git needs."""
    return {plan.recipe.name: published(plan, only) if only else render(plan)}


def render(plan: Plan) -> dict[str, bytes]:
    return _render(plan, plan.recipe.formats) | {".gitattributes": fill("gitattributes").encode()}


def published(plan: Plan, package_format: PackageFormat) -> dict[str, bytes]:
    """The files that the AUR needs, or that a dist-git or COPR directory needs."""
    return _render(plan, (package_format,)) if plan.recipe.builds(package_format) else {}


def _render(plan: Plan, formats: tuple[PackageFormat, ...]) -> dict[str, bytes]:
    sources = local_sources(plan)
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in sources.items()}
    division = Division(plan)
    build = _Build(plan, metadata_of(plan), division, steps_of(plan, division.listings), sums)
    texts: dict[str, str] = {}
    if "arch" in formats:
        texts |= _for_arch(build)
    if "rpm" in formats:
        texts |= _for_rpm(build)
    texts["LICENSE"] = build.fill("LICENSE")
    texts[".gitignore"] = build.fill("gitignore")
    return {name: text.encode() for name, text in texts.items()} | sources


def _for_arch(build: _Build) -> dict[str, str]:
    base = arch_base(build.plan, build.metadata, build.division)
    texts = {
        "PKGBUILD": with_carch(build.fill("PKGBUILD", base=base, options=OPTIONS)),
        ".SRCINFO": srcinfo(build.plan, base, build.local_sums),
        ".nvchecker.toml": nvchecker_entry(build.plan),
    }
    for package in base.packages:
        if package.install:
            texts[package.install] = build.fill("scriptlet", lines=message_lines(package.message))
    return texts


def _for_rpm(build: _Build) -> dict[str, str]:
    name = build.plan.recipe.name
    base = rpm_base(build.plan, build.metadata, build.division)
    return {
        f"{name}.spec": build.fill("spec", base=base),
        f"{name}.rpmlintrc": build.fill("rpmlintrc", filters=filters_of(build.plan)),
    }
