"""The version and the licences of all of a plan's packages, in either format."""

from rocmpack.model import spdx
from rocmpack.plan.planner import Plan


def full_version(plan: Plan) -> str:
    epoch = f"{plan.recipe.epoch}:" if plan.recipe.epoch else ""
    return f"{epoch}{plan.release}-{plan.lock.pins.pkgrel}"


def licences_of(plan: Plan) -> list[str]:
    return spdx.terms([term for package in plan.packages.values() for term in package.licences])
