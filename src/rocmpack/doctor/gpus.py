"""The GPUs of a machine, and the GPU code that its HIP can use."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rocmpack.doctor.installation import Installation
from rocmpack.doctor.machine import Machine
from rocmpack.formats.elf.binary import DAMAGE, Binary
from rocmpack.formats.elf.examine import MAX_TEXT
from rocmpack.gpu.devices import OVERRIDE, Device, Devices, as_hip_sees, gpu_of_version, in_mode
from rocmpack.gpu.kernels import kernels_name
from rocmpack.gpu.runtime import is_at_least, since, unread_form, without_code
from rocmpack.system.release import Release, version_order
from rocmpack.system.rocm import hip_major
from rocmpack.tree.entry import Entry, soname_of
from rocmpack.tree.tree import Tree

_TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
_PROPERTY = re.compile(rb"^(\w+) (\d{1,20})\s*?$", re.MULTILINE)
ANY_MINOR = 99


class Gpus(Struct, frozen=True):
    names: tuple[str, ...]  # to check for
    source: str
    devices: Devices  # none, if they were named


def gpus_of(machine: Machine, gfx: Sequence[str], hip: Release | None) -> Gpus:
    environment = machine.environment
    found, source = ([], "--gfx") if gfx else _from_a_kernel(machine)
    overriding = gpu_of_version(environment.get(OVERRIDE, ""))
    if overriding and not gfx:
        source = OVERRIDE
    if not found:
        named = gfx or filter(None, [overriding])
        return Gpus(tuple(in_mode(gpu, environment) for gpu in named), source, Devices(hip=hip))
    devices = as_hip_sees(found, environment, hip)
    names = dict.fromkeys(device.passes_for for device in devices.visible)
    return Gpus(tuple(names), source, devices)


def _from_a_kernel(machine: Machine) -> tuple[list[Device], str]:
    if machine.root and (devices := list(_devices_of(machine))):
        return devices, "the root's kernel"
    devices = list(_devices_of(Machine(Path("/"))))
    return devices, "the host's kernel" if devices else ""


def _devices_of(machine: Machine) -> Iterator[Device]:
    """From the KFD topology, where 90010 stands for gfx90a and 0 for a CPU."""
    render_nodes = [name for name in machine.names_in("/dev/dri") if name.startswith("renderD")]
    for node in sorted(filter(str.isdecimal, machine.names_in(_TOPOLOGY)), key=int):
        text = machine.bytes_at(f"{_TOPOLOGY}/{node}/properties", MAX_TEXT)
        stated = {name.decode(): int(value) for name, value in _PROPERTY.findall(text)}
        major, rest = divmod(stated.get("gfx_target_version", 0), 10_000)
        gpu = gpu_of_version(f"{major}.{rest // 100}.{rest % 100}")
        # A container sees all GPUs in the topology, and can open only those that it was given.
        minor = stated.get("drm_render_minor")
        is_withheld = minor and render_nodes and f"renderD{minor}" not in render_nodes
        if major and gpu and not is_withheld:
            unique = stated.get("unique_id")
            yield Device(int(node), gpu, f"GPU-{unique:016x}" if unique else "")


def hip_version(installation: Installation) -> Release | None:
    """Of its own HIP library, which need not be its release's. The minor may be `ANY_MINOR`."""
    library = installation.library("libamdhip64")
    if library is None:
        return None
    numbers = version_order(library.path.rpartition(".so")[2])
    major, *_ = numbers or version_order(soname_of(library).partition(".so")[2]) or [0]
    if len(numbers) > 1:
        return Release(major, numbers[1])
    release = installation.release
    if release and release.major == major == hip_major(major):
        return Release(major, release.minor)
    # A wheel has it under its soname alone. Its newest symbols are of this version or the last.
    defined = installation.tree.symbols(library.path).versions_defined
    minors = [version_order(name)[1:2] for name in defined if name.startswith(f"hip_{major}.")]
    return Release(major, *max(minors, default=[]) or [ANY_MINOR]) if major else None


class Reader:
    """Leaves out the GPU code that this HIP cannot use, and remembers why."""

    def __init__(self, machine: Machine, hip: Release | None) -> None:
        self._machine = machine
        self.hip = hip
        self.reasons: dict[str, dict[str, str]] = {}  # by library, then by target
        self.doubtful: set[str] = set()  # an earlier minor of HIP could not use all of their code

    def read(self, binary: Entry, code_version: int | None = None) -> Entry:
        elf = binary.elf
        if self.hip is None or elf is None or not elf.gpu_code:
            return binary
        if code_version is None:
            code_version = self._code_version(binary)
        targets = [target for target, _ in elf.gpu_code]
        earliest = Release(self.hip.major, 0) if self.hip.minor == ANY_MINOR else self.hip
        forms = {target: unread_form(earliest, elf, code_version, target) for target in targets}
        unread = {target: form for target, form in forms.items() if form}
        if unread and earliest != self.hip:
            self.doubtful.add(kernels_name(binary))
            forms = {target: unread_form(self.hip, elf, code_version, target) for target in targets}
            unread = {target: form for target, form in forms.items() if form}
        if not unread:
            return binary
        self.reasons[kernels_name(binary)] = unread
        return without_code(binary, unread)

    def _code_version(self, binary: Entry) -> int:
        """It takes a second pass over the bundles, which only an early HIP calls for."""
        if all(is_at_least(self.hip, first) for first in since().code_object_versions.values()):
            return 0
        with suppress(*DAMAGE), open(self._machine.file(binary.path), "rb") as file:
            return Binary(file).gpu_code.version
        return 0


def readable_tree(installation: Installation) -> Tree:
    """Its files, with only the GPU code that its own HIP can use."""
    reader = Reader(installation.tree, hip_version(installation))
    installation.tree.add([reader.read(entry) for entry in installation.tree.entries.values()])
    return installation.tree
