"""The GPUs of a machine, and the GPU code that its HIP can use."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import DAMAGE, Binary
from rocmpack.gpu.devices import OVERRIDE, Device, Devices, as_hip_sees, gpu_of_version, in_mode
from rocmpack.gpu.kernels import kernels_name
from rocmpack.gpu.runtime import reads_any_code_version, unread_code, without_code
from rocmpack.system.release import Release, version_order
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.tree import Tree

_TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
_PROPERTY = re.compile(r"^(\w+) ([0-9]{1,20})\s*?$", re.MULTILINE)
_ANY_MINOR = 99  # stands for one that is not known


class Gpus(Struct, frozen=True):
    names: tuple[str, ...]  # to check for
    source: str
    devices: Devices  # none, if they were named


def gpus_of(machine: Machine, gfx: Sequence[str], hip: Release | None) -> Gpus:
    environment = machine.environment
    no_devices = Devices(hip=hip)
    if gfx:
        named = tuple(in_mode(gpu, environment) for gpu in gfx)
        return Gpus(named, "--gfx", no_devices)
    found, source = _from_a_kernel(machine)
    overriding = gpu_of_version(environment.get(OVERRIDE, ""))
    if overriding:
        source = OVERRIDE
    if overriding and not found:
        gpu = in_mode(overriding, environment)
        return Gpus((gpu,), source, no_devices)
    devices = as_hip_sees(found, environment, hip)
    names = dict.fromkeys(device.passes_for for device in devices.visible)
    return Gpus(tuple(names), source, devices)


def _from_a_kernel(machine: Machine) -> tuple[list[Device], str]:
    devices = list(_devices_of(machine))
    if devices and machine.root:
        return devices, "the root's kernel"
    host = Machine(Path("/"), {})
    devices = list(_devices_of(host))
    return devices, "the host's kernel" if devices else ""


def _devices_of(machine: Machine) -> Iterator[Device]:
    nodes = filter(str.isdecimal, machine.names_in(_TOPOLOGY))
    for node in sorted(nodes, key=int):
        text = machine.text_at(f"{_TOPOLOGY}/{node}/properties")
        properties = {name: int(value) for name, value in _PROPERTY.findall(text)}
        gpu = _gpu_of(properties.get("gfx_target_version", 0))
        if not gpu or _is_withheld(machine, properties.get("drm_render_minor", 0)):
            continue
        unique = properties.get("unique_id")
        uuid = f"GPU-{unique:016x}" if unique else ""
        yield Device(int(node), gpu, uuid)


def _gpu_of(target_version: int) -> str:
    """90010 stands for gfx90a, and 0 for a CPU."""
    major, rest = divmod(target_version, 10_000)
    minor, stepping = divmod(rest, 100)
    return gpu_of_version(f"{major}.{minor}.{stepping}") if major else ""


def _is_withheld(machine: Machine, render_minor: int) -> bool:
    """A container sees all GPUs in the topology, and can open only those that it was given."""
    given = [name for name in machine.names_in("/dev/dri") if name.startswith("renderD")]
    if not render_minor or not given:
        return False
    return f"renderD{render_minor}" not in given


def hip_version(installation: Installation) -> Release | None:
    """Of its own HIP library, which need not be its release's."""
    library = installation.library("libamdhip64")
    if library is None:
        return None
    numbers = _numbers_in(library.path) or _numbers_in(soname_of(library))
    if not numbers:
        return None
    if len(numbers) > 1:
        return Release(*numbers[:2])
    [major] = numbers
    release = installation.release
    if release and release.major == major:
        return Release(major, release.minor)
    # A wheel has it under its soname alone. Its newest symbols are of this version or the last.
    minors = []
    for version in installation.tree.symbols(library.path).versions_defined:
        if version.startswith(f"hip_{major}."):
            minors += version_order(version)[1:2]
    return Release(major, max(minors, default=_ANY_MINOR))


def _numbers_in(library: str) -> list[int]:
    _, _, ending = library.rpartition(".so")
    return version_order(ending)


class Reader:
    """Leaves out the GPU code that this HIP cannot use, and remembers why."""

    def __init__(self, machine: Machine, hip: Release | None) -> None:
        self._machine = machine
        self._hip = hip
        self.reasons: dict[str, dict[str, str]] = {}  # by library, then by target
        self.doubtful: set[str] = set()  # an earlier minor of HIP could not use all of their code

    @property
    def version(self) -> str:
        if self._hip is None:
            return ""
        return self._hip.series.removesuffix(f".{_ANY_MINOR}")

    def read(self, binary: Entry, code_version: int | None = None) -> Entry:
        hip = self._hip
        elf = binary.elf
        if hip is None or elf is None or not elf.gpu_code:
            return binary
        if code_version is None:
            code_version = self._code_version(binary, hip)
        name = kernels_name(binary)
        if unread := unread_code(hip, elf, code_version):
            self.reasons[name] = unread
            return without_code(binary, unread)
        earliest = Release(hip.major, 0)
        if hip.minor == _ANY_MINOR and unread_code(earliest, elf, code_version):
            self.doubtful.add(name)
        return binary

    def _code_version(self, binary: Entry, hip: Release) -> int:
        """It takes a second pass over the bundles, which only an early HIP calls for."""
        if reads_any_code_version(hip):
            return 0
        with suppress(*DAMAGE), open(self._machine.file(binary.path), "rb") as file:
            return Binary(file).gpu_code.version
        return 0


def readable_tree(installation: Installation) -> Tree:
    """Its files, with only the GPU code that its own HIP can use."""
    machine = installation.tree
    reader = Reader(machine, hip_version(installation))
    entries = list(machine.entries.values())
    machine.add(map(reader.read, entries))
    return machine
