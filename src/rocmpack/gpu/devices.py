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
        return _generation(self.gpu) != _generation(without_features(self.passes_for))


class Devices(Struct, frozen=True):
    present: Sequence[Device] = ()
    offered: Sequence[Device] = ()  # by HSA, in its order
    visible: Sequence[Device] = ()  # to HIP, in its order
    settings: Sequence[str] = ()  # that hide some, as NAME=VALUE
    hip: Release | None = None

    def in_the_way(self, device: Device, kernels: Kernels) -> Device | None:
        """The GPU at which HIP gives up on a library's bundles, so that `device` gets no code."""
        earlier = self.visible if kernels.store == "bundles" else ()
        if is_at_least(self.hip, since().serves_earlier_gpus):
            earlier = earlier[: self.visible.index(device)]
        for other in earlier:
            if not kernels.run_on(other.passes_for) and not kernels.has_stub_for(other.passes_for):
                return other
        return None

    def loads(self, device: Device, needed: Iterable[Kernels]) -> bool:
        return device in self.visible and all(
            kernels.run_on(device.passes_for) and not self.in_the_way(device, kernels)
            for kernels in needed
        )

    def way_to_hide(self, needed: Sequence[Kernels]) -> str:
        """How to show HIP only GPUs that have all of these kernels; empty if none has."""
        for devices in (self.visible, self.offered, self.present):
            served = [device for device in devices if _is_served(device, needed)]
            if served:
                return self._setting_for(served)
        return ""

    def _setting_for(self, chosen: Sequence[Device]) -> str:
        if all(device in self.offered for device in chosen):
            return f"set {_FOR_HIP[0]}={_indexes(chosen, self.offered)}"
        others = [setting.partition("=")[0] for setting in self.settings]
        unset = "".join(f", and unset {name}" for name in others if name != _FOR_HSA)
        return f"set {_FOR_HSA}={_indexes(chosen, self.present)}{unset}"


def as_hip_sees(
    found: Sequence[Device], environment: Mapping[str, str], hip: Release | None
) -> Devices:
    present = [_renamed(device, environment, hip) for device in found]
    if malformed := [device.override for device in present if not device.passes_for]:
        return Devices(found, settings=malformed[:1], hip=hip)  # HSA does not start
    offered = present
    settings = []
    if _FOR_HSA in environment:
        offered = _chosen_by_hsa(present, environment[_FOR_HSA])
        settings.append(f"{_FOR_HSA}={environment[_FOR_HSA]}")
    visible = offered
    if name := next((name for name in _FOR_HIP if name in environment), None):
        visible = _chosen_by_hip(offered, environment[name], hip)
        settings.append(f"{name}={environment[name]}")
    return Devices(present, offered, visible, settings, hip)


def gpu_of_version(version: str) -> str:
    """`gfx90a` for 9.0.10; empty if it is no version."""
    parts = _VERSION.fullmatch(version)
    return f"gfx{int(parts[1])}{int(parts[2]):x}{int(parts[3]):x}" if parts else ""


def in_mode(gpu: str, environment: Mapping[str, str]) -> str:
    is_turned_on = environment.get("HSA_XNACK") == "1" and ":xnack" not in gpu
    return f"{gpu}:xnack+" if is_turned_on else gpu


def _renamed(device: Device, environment: Mapping[str, str], hip: Release | None) -> Device:
    name = f"{OVERRIDE}_{device.node}"
    if name not in environment or not is_at_least(hip, since().override_by_node):
        name = OVERRIDE
    if name not in environment:
        return structs.replace(device, passes_for=in_mode(device.gpu, environment))
    gpu = gpu_of_version(environment[name])
    setting = f"{name}={environment[name]}"
    return structs.replace(device, passes_for=gpu and in_mode(gpu, environment), override=setting)


def _chosen_by_hsa(devices: Sequence[Device], setting: str) -> list[Device]:
    """The list ends at a word that names no GPU, or one that it has named already."""
    chosen: list[Device] = []
    for word in map(str.strip, setting.upper().split(",")):
        if number := _C_NUMBER.fullmatch(word):
            index = int(number[1], 16) if number[1] else int(number[2])
            named = devices[index : index + 1]
        else:
            named = [device for device in devices if device.uuid.upper().startswith(word)]
        is_too_short = not number and len(word) <= len("GPU-")
        if is_too_short or len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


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
    return ",".join(str(among.index(device)) for device in chosen)


def _generation(gpu: str) -> str:
    """`gfx10` for gfx1030. gfx9 has several instruction sets, such as gfx90 and gfx94."""
    return gpu[:5]
