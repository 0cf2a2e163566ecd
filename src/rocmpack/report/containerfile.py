"""The Containerfile lines that a staged tree needs."""

import json
import re
from collections.abc import Iterator, Sequence

from rocmpack.messages import printable
from rocmpack.plan.depends import Dependencies
from rocmpack.plan.packages import Package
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
    packages = [plan.packages[name] for name in names]
    yield "# The system packages. Keep the line for your base image."
    for distro in _INSTALLERS:
        yield from _system_packages(plan, packages, distro)
    if is_archive:
        yield f"ADD {_operands(target)}"
    else:
        yield f"COPY {_operands(target.rstrip('/') + '/')}"
    settings = _module_loaded if plan.recipe.prefix else _usual_settings
    yield from settings(plan)


def _system_packages(plan: Plan, packages: Sequence[Package], distro: str) -> Iterator[str]:
    needs = [package.needs for package in packages]
    required = _providers(plan, needs, distro)
    to_compile = {}
    for dependencies in needs:
        for provider in dependencies.to_build:
            to_compile[provider.fedora] = provider.on(distro)
    if any(package.kind == "devel" for package in packages):
        required |= to_compile
    yield from _installation(distro, required)

    optional = set(to_compile.values()).difference(required.values())
    optional.discard("")
    if optional:
        yield "# To compile there too, add: " + " ".join(sorted(optional))


def _operands(source: str) -> str:
    if _PLAIN_PATH.fullmatch(source):
        return f"{source} /"
    return json.dumps([source, "/"])


def _usual_settings(plan: Plan) -> Iterator[str]:
    directories = dict.fromkeys(map(installed, ("bin", *plan.recipe.add_to_path)))
    yield "RUN ldconfig"
    yield f"ENV ROCM_PATH={PREFIX}"
    yield f"ENV PATH=$PATH:{_word(':'.join(directories))}"


def _module_loaded(plan: Plan) -> Iterator[str]:
    """Nothing outside a prefix of its own points at it, so the image does what its module does."""
    path = f"{MODULEFILES}/{plan.recipe.name}/{plan.release}"
    modulefile = plan.placements[path].content.decode()
    for command, name, value in module_settings(modulefile):
        line = f"ENV {name}={_word(value)}"
        if command == "prepend-path":
            line += "${NAME:+:$NAME}".replace("NAME", name)
        yield line


def _word(text: str) -> str:
    return re.sub(r"[^\w/:.+-]", r"\\\g<0>", printable(text))


def _installation(distro: str, providers: dict[str, str]) -> Iterator[str]:
    title, command = _INSTALLERS[distro]
    if unknown := sorted(need for need in providers if not providers[need]):
        names = printable(", ".join(unknown))
        title += f" (no package is known for {names})"
    yield f"# {title}"
    if packages := set(providers.values()) - {""}:
        line = " ".join(["RUN", command, *sorted(packages)])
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
