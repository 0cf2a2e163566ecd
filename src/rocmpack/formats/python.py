"""A Python environment on disk: its packages, and AMD's wheels of ROCm among them.

The layout is that of `build_tools/packaging/python` in ROCm/TheRock, as of August 2026. Each wheel
has a prefix of its own in site-packages, with no links in it:

- `_rocm_sdk_core` has HIP, HSA, comgr and the compiler.
- `_rocm_sdk_libraries` has the math libraries, and each `rocm-sdk-device-GPU` wheel adds its
  kernels to that directory. Before kpack, there was a `_rocm_sdk_libraries_FAMILY` for each family.
- `_rocm_profiler` has the profilers.
- `_rocm_sdk_devel` is a whole prefix. It is unpacked at first use, and has hard links to the rest.

Libraries find each other through an RPATH, or because `rocm_sdk` has opened them beforehand.
"""

import glob
import os
import re
from pathlib import Path

DEVEL = "_rocm_sdk_devel"
_SDK_PREFIXES = ("_rocm_sdk_core", "_rocm_sdk_libraries", "_rocm_profiler", DEVEL)
_SDK_WHEEL = re.compile(r"rocm(-profiler|-sdk-.+)?")
_SITE_NAMES = ("site-packages", "dist-packages")
_RECORD = re.compile(r"([\w.]+)-([^-]+)\.dist-info")
_SAYS_ROCM = re.compile(
    r"(?<![a-z])(rocm(?![a-z]|[-_]docs)|rocmsdk|amdsmi|amdgpu|pyrsmi|migraphx|miopen|rccl|rocblas"
    r"|hip[-_]python|gfx\d{2}|repo\.(amd|radeon)\.com)|[\[,] *(amd|hip) *[\],]",
    re.IGNORECASE,
)


def site_packages(directory: Path) -> Path | None:
    """Of a venv, of a conda environment, or of what `pip install --target` has filled."""
    if directory.name in _SITE_NAMES or sdk_prefixes(directory) or len(installed(directory)) > 1:
        return directory
    is_venv = os.path.exists(directory / "pyvenv.cfg")
    for name in sorted(glob.glob("lib/python*/site-packages", root_dir=directory), reverse=True):
        site = directory / name
        if is_venv or sdk_prefixes(site) or installed(site):
            return site
    return None


def sdk_prefixes(site: Path) -> list[Path]:
    """Those of AMD's wheels: core first, and devel last."""
    names = _names_in(site)
    return [site / name for start in _SDK_PREFIXES for name in names if name.startswith(start)]


def is_sdk_prefix(path: str) -> bool:
    return os.path.basename(path).startswith(_SDK_PREFIXES)


def installed(site: Path) -> dict[str, str]:
    """The version of each package."""
    records = filter(None, map(_RECORD.fullmatch, _names_in(site)))
    return {normal_name(record[1]): record[2] for record in records}


def is_sdk_wheel(package: str) -> bool:
    return _SDK_WHEEL.fullmatch(package) is not None


def says_rocm(requirement: str) -> bool:
    """By its name, an extra, a local version or the address that it comes from."""
    return _SAYS_ROCM.search(requirement) is not None


def normal_name(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _names_in(directory: Path) -> list[str]:
    return sorted(os.listdir(directory)) if os.access(f"{directory}/.", os.R_OK) else []
