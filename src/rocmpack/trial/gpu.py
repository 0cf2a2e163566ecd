"""A simulated GPU, as the driver would describe it. `probes/load_kernels.c` answers for it."""

from collections.abc import Mapping
from pathlib import Path

from rocmpack.gpu.targets import without_features

_TOPOLOGY = "/sys/devices/virtual/kfd/kfd/topology"
_RENDER_NODE = 128
_GIB = 1 << 30
_AQL_DOORBELLS = 2 << 12
_SRAM_ECC = 1 << 26
_PCIE = 2


def simulated(gpu: str, directory: Path) -> list[str]:
    """Write the topology into a directory, and give the sandbox's options that show it."""
    files = {
        "generation_id": "1\n",
        "system_properties": _table({"platform_oem": 0}),
        **_node(0, _processor()),
        **_node(1, _graphics(gpu)),
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    view = ["--ro-bind", str(directory), _TOPOLOGY]
    view += ["--ro-bind-try", "/sys/devices/system", "/sys/devices/system"]
    for device in ("/dev/kfd", f"/dev/dri/renderD{_RENDER_NODE}"):
        view += ["--dev-bind", "/dev/zero", device]
    view += ["--setenv", "HSA_DISABLE_IMAGE", "1"]  # images ask how the chip tiles its memory
    if "xnack+" in gpu:
        view += ["--setenv", "HSA_XNACK", "1"]
    return view


def _node(number: int, properties: Mapping[str, int]) -> dict[str, str]:
    """Node 0 is the processor and node 1 the GPU. Each has one memory, and a link to the other."""
    memory = {"heap_type": number, "size_in_bytes": 4 * _GIB, "width": 128, "mem_clk_max": 1000}
    link = {"type": _PCIE, "node_from": number, "node_to": 1 - number, "weight": 20, "flags": 1}
    cache = {"level": 1, "size": 32, "cache_line_size": 128, "type": 9}
    counts = {"mem_banks_count": 1, "io_links_count": 1, "caches_count": number}
    return {
        f"nodes/{number}/gpu_id": f"{number}\n",
        f"nodes/{number}/properties": _table({**counts, **properties}),
        f"nodes/{number}/mem_banks/0/properties": _table(memory),
        f"nodes/{number}/io_links/0/properties": _table(link),
        f"nodes/{number}/caches/0/properties": _table(cache),
    }


def _processor() -> dict[str, int]:
    return {"cpu_cores_count": 1, "simd_count": 0, "gfx_target_version": 0}


def _graphics(gpu: str) -> dict[str, int]:
    digits = without_features(gpu).removeprefix("gfx")
    major = int(digits[:-2])
    minor = int(digits[-2], 16)
    stepping = int(digits[-1], 16)
    ecc = 0 if "sramecc-" in gpu else _SRAM_ECC  # the runtime ignores it on a chip without
    return {
        "gfx_target_version": major * 10_000 + minor * 100 + stepping,
        "capability": _AQL_DOORBELLS | ecc,
        "wave_front_size": 32 if major >= 10 else 64,
        "vendor_id": 0x1002,
        "device_id": 0xFFFF,  # no card's, so that the version above decides
        "drm_render_minor": _RENDER_NODE,
        "cpu_cores_count": 0,
        "simd_count": 8,
        "simd_per_cu": 4,
        "cu_per_simd_array": 2,
        "array_count": 1,
        "simd_arrays_per_engine": 1,
        "max_waves_per_simd": 8,
        "max_slots_scratch_cu": 32,
        "lds_size_in_kb": 64,
        "num_cp_queues": 8,
        "max_engine_clk_fcompute": 1000,
        "fw_version": 999,
        "sdma_fw_version": 999,
    }


def _table(values: Mapping[str, int]) -> str:
    return "".join(f"{key} {value}\n" for key, value in values.items())
