"""Which forms of GPU code a version of HIP reads."""

from collections.abc import Collection
from functools import cache

from msgspec import Struct, structs

from rocmpack.data import load
from rocmpack.gpu.targets import SPIRV, is_generic, without_features
from rocmpack.system.release import Release, parse_release
from rocmpack.tree.entry import Elf, Entry


class Since(Struct, frozen=True, forbid_unknown_fields=True):
    compressed_bundles: str
    generic_targets: str
    spirv: str
    override_by_node: str
    choice_by_uuid: str
    serves_earlier_gpus: str
    kpack_may_fall_back: str
    kpack_falls_back: str
    code_object_versions: dict[str, str]


@cache
def since() -> Since:
    return load("runtime", Since)


def is_at_least(version: Release | None, needed: str) -> bool:
    """An unknown version gets the benefit of the doubt."""
    return version is None or version >= parse_release(needed)


def unread_form(hip: Release | None, elf: Elf, code_version: int, target: str) -> str:
    """Why HIP does not take a binary's code for a target, as the end of a sentence; or nothing."""
    forms = {}
    if elf.compressed:
        forms["compressed"] = since().compressed_bundles
    if needed := since().code_object_versions.get(str(code_version)):
        forms[f"of code object version {code_version}"] = needed
    if is_generic(target):
        forms[f"for {target}"] = since().generic_targets
    if target == SPIRV:
        forms["SPIR-V"] = since().spirv
    for form, needed in reversed(forms.items()):
        if not is_at_least(hip, needed):
            return f"{form}, which HIP reads from {needed} on"
    return ""


def without_code(binary: Entry, targets: Collection[str]) -> Entry:
    elf = binary.elf or Elf()
    code = tuple(pair for pair in elf.gpu_code if pair[0] not in targets)
    variants = tuple(name for name in elf.gpu_variants if without_features(name) not in targets)
    rest = structs.replace(elf, gpu_code=code, gpu_variants=variants, had_gpu_code=not code)
    return structs.replace(binary, elf=rest)
