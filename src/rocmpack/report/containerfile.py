"""The Containerfile lines that a staged tree needs."""

import json
import re
from collections.abc import Iterator, Sequence

from rocmpack.messages import printable
from rocmpack.plan.depends import Dependencies
from rocmpack.plan.planner import Plan
from rocmpack.plan.prefix import MODULEFILES, module_settings
from rocmpack.system.distros import Provider, distros, system_libraries
from rocmpack.system.outside import DistroPackage
from rocmpack.tree.paths import PREFIX, installed

_APT = "apt-get update && apt-get install -y --no-install-recommends"
_INSTALLERS = {
    "debian": ("Debian", _APT),
    "ubuntu": ("Ubuntu", _APT),
    "el": ("EL", "dnf install -y"),
    "fedora": ("Fedora", "dnf install -y"),
    "arch": ("Arch", "pacman -Syu --needed --noconfirm"),
}
_ACTIVE = "debian"  # the others' lines are comments
_PLAIN_PATH = re.compile(r"[\w./+,=:@~][\w./+,=:@~-]*", re.ASCII)


def containerfile(plan: Plan, names: Sequence[str], target: str, is_archive: bool) -> Iterator[str]:
    needs = [plan.packages[name].needs for name in names]
    to_build = [provider for need in needs for provider in need.to_build]
    has_devel = any(plan.packages[name].kind == "devel" for name in names)
    yield "# The system packages. Keep the line for your base image."
    for distro in _INSTALLERS:
        required = _providers(plan, needs, distro)
        to_compile = {provider.fedora: provider.on(distro) for provider in to_build}
        yield from _installation(distro, required | to_compile if has_devel else required)
        optional = sorted(set(to_compile.values()) - {"", *required.values()})
        if optional and not has_devel:
            yield f"# To compile there too, add: {' '.join(optional)}"
    verb, source = ("ADD", target) if is_archive else ("COPY", target.rstrip("/") + "/")
    operands = f"{source} /" if _PLAIN_PATH.fullmatch(source) else json.dumps([source, "/"])
    yield f"{verb} {operands}"
    yield from _module_loaded(plan) if plan.recipe.prefix else _usual_settings(plan)


def _usual_settings(plan: Plan) -> Iterator[str]:
    directories = dict.fromkeys(map(installed, ("bin", *plan.recipe.add_to_path)))
    yield "RUN ldconfig"
    yield f"ENV ROCM_PATH={PREFIX}"
    yield f"ENV PATH=$PATH:{_word(':'.join(directories))}"


def _module_loaded(plan: Plan) -> Iterator[str]:
    """Nothing outside a prefix of its own points at it, so the image does what its module does."""
    modulefile = plan.placements[f"{MODULEFILES}/{plan.recipe.name}/{plan.release}"]
    for command, name, value in module_settings(modulefile.content.decode()):
        earlier = f"${{{name}:+:${name}}}" if command == "prepend-path" else ""
        yield f"ENV {name}={_word(value)}{earlier}"


def _word(text: str) -> str:
    return re.sub(r"[^\w/:.+-]", r"\\\g<0>", printable(text))


def _installation(distro: str, providers: dict[str, str]) -> Iterator[str]:
    title, command = _INSTALLERS[distro]
    if unknown := sorted(need for need, package in providers.items() if not package):
        title += f" (no package is known for {printable(', '.join(unknown))})"
    yield f"# {title}"
    if packages := sorted(filter(None, set(providers.values()))):
        line = f"RUN {command} {' '.join(packages)}"
        yield line if distro == _ACTIVE else f"# {line}"


def _providers(plan: Plan, needs: list[Dependencies], distro: str) -> dict[str, str]:
    """The distro's package for each thing that is needed; empty where none is known."""
    chosen = plan.recipe.sonames if distro == "arch" else {}
    providers = {}
    for dependencies in needs:
        for soname in dependencies.sonames:
            usual = system_libraries().get(soname, Provider()).on(distro)
            providers[soname] = chosen.get(soname, usual)
        for interpreter in dependencies.interpreters:
            providers[interpreter.arch] = interpreter.on(distro)
        for package in dependencies.required:
            providers |= _named_provider(package, distro, dependencies.to_build)
    return providers


def _named_provider(
    package: DistroPackage, distro: str, known: Sequence[Provider]
) -> dict[str, str]:
    """Only Arch's and Fedora's names are given, so the others' go by the table of libraries."""
    name = package.arch if distro == "arch" else package.fedora
    if not name:
        return {}
    if distro in ("arch", "fedora"):
        return {name: name}
    for provider in (*known, *distros().libraries):
        if provider.fedora == name:
            return {name: provider.on(distro)}
    return {name: name if distro == "el" else ""}
