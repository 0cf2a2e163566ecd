"""What the environment and the kernel say: where to look for libraries, and for which GPUs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rocmpack.doctor.installation import stated_prefix, within_root
from rocmpack.doctor.machine import Machine, gpu_of_version
from rocmpack.system.rocm import installations

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
GpuSource = Literal[
    "--gfx", "HSA_OVERRIDE_GFX_VERSION", "the root's kernel", "the host's kernel", ""
]


class Settings(Struct, frozen=True):
    rocm_path: str | None
    library_path: tuple[str, ...]  # the directories of LD_LIBRARY_PATH that the root has
    gpus: tuple[str, ...]
    gpu_source: GpuSource
    passed_over: tuple[str, ...]  # settings that change what is loaded, and that are not followed


def read_settings(machine: Machine, gfx: Sequence[str], environment: Mapping[str, str]) -> Settings:
    gpus, source = _gpus(machine, gfx, environment)
    if environment.get("HSA_XNACK") == "1":
        gpus = [gpu if ":xnack" in gpu else f"{gpu}:xnack+" for gpu in gpus]
    unfollowed = [name for name in installations().unfollowed_variables if environment.get(name)]
    if environment.get(OVERRIDE) and not _override(environment):
        unfollowed.append(OVERRIDE)
    return Settings(
        rocm_path=stated_prefix(machine, environment),
        library_path=_library_path(machine, environment),
        gpus=tuple(gpus),
        gpu_source=source,
        passed_over=tuple(unfollowed),
    )


def _library_path(machine: Machine, environment: Mapping[str, str]) -> tuple[str, ...]:
    stated = filter(None, re.split("[:;]", environment.get("LD_LIBRARY_PATH", "")))
    directories = dict.fromkeys(within_root(machine, directory) for directory in stated)
    return tuple(filter(machine.resolve, directories))


def _gpus(
    machine: Machine, gfx: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], GpuSource]:
    if gfx:
        return list(gfx), "--gfx"
    if overriding := _override(environment):
        return [overriding], "HSA_OVERRIDE_GFX_VERSION"
    if machine.root and (gpus := machine.gpus()):
        return gpus, "the root's kernel"
    if gpus := Machine(Path("/")).gpus():
        return gpus, "the host's kernel"
    return [], ""


def _override(environment: Mapping[str, str]) -> str:
    stated = re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d\d?)", environment.get(OVERRIDE, "").strip())
    return gpu_of_version(*map(int, stated.groups())) if stated else ""
