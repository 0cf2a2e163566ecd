"""The names in a package's depends, provides and conflicts."""

import re

from rocmpack.system.download import conventions
from rocmpack.system.officials import arch

# Every vendor's OpenCL provides or needs these.
SHARED_NAMES = ("opencl-driver", "opencl-icd-loader", "ocl-icd")

_DEVEL_PART = re.compile(r"-dev(?:el)?(?=-|$)")


def related_name(relation: str) -> str:
    """`foo` for `foo>=1`, `foo(x86-64) = 1` and `foo: a reason`."""
    return re.split(r"[<>=(:\s]", relation, maxsplit=1)[0]


def is_devel_name(name: str) -> bool:
    return without_devel(name) != name


def without_devel(name: str) -> str:
    """`rocm-bin` for `rocm-devel-bin`, `rocm-bin-devel` and `rocm-bin-dev`."""
    return _DEVEL_PART.sub("", name)


def is_soname(name: str) -> bool:
    return name.endswith(".so") or ".so." in name


def has_capital(name: str) -> bool:
    return name != name.lower() and not is_soname(name)


def arch_name_of_devel(name: str) -> str:
    """For AMD's name of a development package, the Arch package that has those files."""
    if not is_devel_name(name):
        return ""
    base = without_devel(name).removeprefix("lib")
    base = conventions().arch_names.get(base, base)
    return base if base in arch().packages else ""


def is_foreign_name(name: str) -> bool:
    return has_capital(name) or bool(arch_name_of_devel(name))
