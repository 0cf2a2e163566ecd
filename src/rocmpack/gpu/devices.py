"""The GPUs of a machine as HIP sees them: which, in what order, and under which name.

HSA applies `HSA_OVERRIDE_GFX_VERSION` and `ROCR_VISIBLE_DEVICES` (`topology.c` and
`amd_filter_device.cpp` in ROCr). HIP then chooses among those (`rocdevice.cpp` in ROCm/clr).
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, structs

from rocmpack.gpu.kernels import Kernels
from rocmpack.gpu.runtime import is_at_least, since
from rocmpack.gpu.targets import without_features
from rocmpack.system.release import Release

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_FOR_HSA = "ROCR_VISIBLE_DEVICES"
_FOR_HIP = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")  # the first that is set counts
_VERSION = re.compile(r"\s*(\d{1,2})\.(\d{1,3})\.(\d{1,3})")
_C_NUMBER = re.compile(r"\+?(?:0X([0-9A-F]{1,8})|([0-9]{1,9}))")


class Device(Struct, frozen=True):
    node: int  # in the kernel's topology, where the CPUs count too
    gpu: str
    uuid: str = ""
    passes_for: str = ""  # after an override, and with the xnack mode if that is turned on
    override: str = ""  # the setting that renames it

    @property
    def has_foreign_code(self) -> bool:
        """Whether an override gives it the code of another instruction set."""
        taken_for = without_features(self.passes_for)
        return _generation(self.gpu) != _generation(taken_for)


class Devices(Struct, frozen=True):
    present: Sequence[Device] = ()
    offered: Sequence[Device] = ()  # by HSA, in its order
    visible: Sequence[Device] = ()  # to HIP, in its order
    settings: Sequence[str] = ()  # that hide some, as NAME=VALUE
    hip: Release | None = None

    def in_the_way(self, device: Device, kernels: Kernels) -> Device | None:
        """The GPU at which HIP gives up on a library's bundles, so that `device` gets no code."""
        if kernels.store != "bundles":
            return None
        for other in self.visible:
            if other == device and is_at_least(self.hip, since().serves_earlier_gpus):
                return None
            target = other.passes_for
            if not kernels.run_on(target) and not kernels.has_stub_for(target):
                return other
        return None

    def loads(self, device: Device, needed: Iterable[Kernels]) -> bool:
        if device not in self.visible:
            return False
        for kernels in needed:
            if not kernels.run_on(device.passes_for) or self.in_the_way(device, kernels):
                return False
        return True

    def way_to_hide(self, needed: Sequence[Kernels]) -> str:
        """How to show HIP only GPUs that have all of these kernels; empty if none has."""
        for devices in (self.visible, self.offered, self.present):
            served = [device for device in devices if _is_served(device, needed)]
            if served:
                return self._setting_for(served)
        return ""

    def _setting_for(self, chosen: Sequence[Device]) -> str:
        if set(chosen) <= set(self.offered):
            indexes = _indexes(chosen, self.offered)
            return f"set {_FOR_HIP[0]}={indexes}"
        indexes = _indexes(chosen, self.present)
        advice = f"set {_FOR_HSA}={indexes}"
        for setting in self.settings:
            name, _, _value = setting.partition("=")
            if name != _FOR_HSA:
                advice += f", and unset {name}"
        return advice


def as_hip_sees(
    found: Sequence[Device], environment: Mapping[str, str], hip: Release | None
) -> Devices:
    present = [_renamed(device, environment, hip) for device in found]
    for device in present:
        if not device.passes_for:  # the override is malformed, and HSA does not start
            return Devices(found, settings=[device.override], hip=hip)
    offered = present
    settings = []
    if _FOR_HSA in environment:
        offered = _chosen_by_hsa(present, environment[_FOR_HSA])
        settings.append(f"{_FOR_HSA}={environment[_FOR_HSA]}")
    visible = offered
    for name in _FOR_HIP:
        if name in environment:
            visible = _chosen_by_hip(offered, environment[name], hip)
            settings.append(f"{name}={environment[name]}")
            break
    return Devices(present, offered, visible, settings, hip)


def gpu_of_version(version: str) -> str:
    """`gfx90a` for 9.0.10; empty if it is no version."""
    parts = _VERSION.fullmatch(version)
    if not parts:
        return ""
    major, minor, stepping = map(int, parts.groups())
    return f"gfx{major}{minor:x}{stepping:x}"


def in_mode(gpu: str, environment: Mapping[str, str]) -> str:
    is_turned_on = environment.get("HSA_XNACK") == "1" and ":xnack" not in gpu
    return f"{gpu}:xnack+" if is_turned_on else gpu


def _renamed(device: Device, environment: Mapping[str, str], hip: Release | None) -> Device:
    name = f"{OVERRIDE}_{device.node}"
    if name not in environment or not is_at_least(hip, since().override_by_node):
        name = OVERRIDE
    gpu = device.gpu
    setting = ""
    if name in environment:
        version = environment[name]
        gpu = gpu_of_version(version)
        setting = f"{name}={version}"
    passes_for = in_mode(gpu, environment) if gpu else ""
    return structs.replace(device, passes_for=passes_for, override=setting)


def _chosen_by_hsa(devices: Sequence[Device], setting: str) -> list[Device]:
    """The list ends at a word that names no GPU, or one that it has named already."""
    chosen: list[Device] = []
    for word in setting.upper().split(","):
        named = _named_for_hsa(devices, word.strip())
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def _named_for_hsa(devices: Sequence[Device], word: str) -> Sequence[Device]:
    """By its index, or by the start of its UUID."""
    if number := _C_NUMBER.fullmatch(word):
        hexadecimal, decimal = number.groups()
        index = int(hexadecimal, 16) if hexadecimal else int(decimal)
        return devices[index : index + 1]
    if len(word) <= len("GPU-"):
        return []
    return [device for device in devices if device.uuid.upper().startswith(word)]


def _chosen_by_hip(devices: Sequence[Device], setting: str, hip: Release | None) -> list[Device]:
    """The list ends at a word that names no GPU, as one with a space in it does."""
    takes_uuids = is_at_least(hip, since().choice_by_uuid)
    chosen: list[Device] = []
    for word in setting.split(","):
        named = [device for index, device in enumerate(devices) if word == str(index)]
        if takes_uuids and "GPU-" in word:
            named = [device for device in devices if word in device.uuid]
        if not named:
            break
        chosen.append(named[0])
    return list(dict.fromkeys(chosen))


def _is_served(device: Device, needed: Sequence[Kernels]) -> bool:
    has_code = all(kernels.run_on(device.passes_for) for kernels in needed)
    return has_code and not device.has_foreign_code


def _indexes(chosen: Sequence[Device], among: Sequence[Device]) -> str:
    indexes = map(among.index, chosen)
    return ",".join(map(str, indexes))


def _generation(gpu: str) -> str:
    """`gfx10` for gfx1030. gfx9 has several instruction sets, such as gfx90 and gfx94."""
    return gpu[:5]
