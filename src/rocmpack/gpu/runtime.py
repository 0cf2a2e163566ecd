"""Which forms of GPU code a version of HIP reads."""

from collections.abc import Collection, Iterator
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


def reads_any_code_version(hip: Release) -> bool:
    firsts = since().code_object_versions.values()
    return all(is_at_least(hip, first) for first in firsts)


def unread_code(hip: Release, elf: Elf, code_version: int) -> dict[str, str]:
    """The targets whose code HIP does not take from a binary. Each has why, to end a sentence."""
    unread = {}
    for target, _ in elf.gpu_code:
        for form, first in _forms(target, elf, code_version):
            if not is_at_least(hip, first):
                unread[target] = f"{form}, which HIP reads from {first} on"
    return unread


def _forms(target: str, elf: Elf, code_version: int) -> Iterator[tuple[str, str]]:
    """What is special about some code, with the first HIP that reads it. The latest comes last."""
    if elf.compressed:
        yield "compressed", since().compressed_bundles
    if first := since().code_object_versions.get(str(code_version)):
        yield f"of code object version {code_version}", first
    if is_generic(target):
        yield f"for {target}", since().generic_targets
    if target == SPIRV:
        yield "SPIR-V", since().spirv


def without_code(binary: Entry, targets: Collection[str]) -> Entry:
    elf = binary.elf or Elf()
    code = tuple(pair for pair in elf.gpu_code if pair[0] not in targets)
    variants = tuple(name for name in elf.gpu_variants if without_features(name) not in targets)
    rest = structs.replace(elf, gpu_code=code, gpu_variants=variants, had_gpu_code=not code)
    return structs.replace(binary, elf=rest)
