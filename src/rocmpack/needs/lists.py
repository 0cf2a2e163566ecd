"""Python packages as `NAME==VERSION`: from a list of them, or from the name of a wheel."""

import json
import re
import tomllib
from pathlib import Path

from rocmpack.messages import RocmpackError

MAX_LIST_BYTES = 32 << 20
MAX_LIST_LINES = 500_000
_HINT = "give a requirements.txt, a Pipfile.lock or a uv.lock"
# No pattern goes back over what it has read, so that a long line takes no longer than many short.
_REQUIREMENT = re.compile(r"\s*+([^\W_][\w.-]*+)\s*+(?:\[[^\]]*+\])?\s*+(?:===?\s*+([^\s;#\\,]+))?")
_WHEEL = re.compile(r"(?<![\w.])([\w.]{1,200}+)-(\d[^-/]{0,200}+)-[^/\s]{0,200}\.whl")
_INCLUDE = re.compile(r"\s*+(?:-r|--requirement)[\s=]*+(\S+)")
# cupy-rocm-5-0, jax-rocm60-pjrt, jax-rocm10-plugin and 2.3.0+rocm6.0. No wheel is for ROCm 1.
_MAJOR = re.compile(r"rocm-?(1\d|\d)")
_TENSORFLOW_MAJOR = re.compile(r"tensorflow-rocm==\d+\.\d+\.\d+\.(1\d|\d)\d\d$")


def is_package_list(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".in", ".lock")


def listed_packages(path: Path) -> list[str]:
    text = _read_list(path)
    if path.suffix.lower() != ".lock":
        return list(filter(None, map(_required, text.splitlines())))
    try:
        return _pipfile_packages(text) if text.lstrip().startswith("{") else _locked_packages(text)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        message = f"{path} cannot be read as a list of packages: {error}"
        raise RocmpackError(message, _HINT) from error


def included_lists(path: Path) -> list[str]:
    """The other files that a requirements file draws in with -r."""
    lines = _read_list(path).splitlines()
    return [include[1] for include in map(_INCLUDE.match, lines) if include]


def wheel_package(text: str) -> str:
    wheel = _WHEEL.search(text.replace("%2B", "+")) if ".whl" in text else None
    return _package(wheel[1], wheel[2]) if wheel else ""


def major_in(package: str) -> int | None:
    """The major release of ROCm that a package's name or version says it is for."""
    stated = _MAJOR.search(package) or _TENSORFLOW_MAJOR.match(package)
    return int(stated[1]) if stated else None


def _read_list(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise RocmpackError(f"{path} is past the limit of {MAX_LIST_BYTES >> 20} MiB", _HINT)
    if data.count(b"\n") > MAX_LIST_LINES:
        raise RocmpackError(f"{path} is past the limit of {MAX_LIST_LINES:,} lines", _HINT)
    if b"\0" in data:
        hint = "save it as UTF-8; in Windows PowerShell, > writes UTF-16"
        raise RocmpackError(f"{path} is UTF-16 or binary, and not UTF-8 text", hint)
    # A package's name is ASCII, so a comment in another encoding does no harm.
    return data.decode("utf-8-sig", errors="replace")


def _required(line: str) -> str:
    stated = line.partition(" #")[0]
    if stated.lstrip().startswith("#"):
        return ""
    if wheel := wheel_package(stated):
        return wheel
    requirement = _REQUIREMENT.match(stated)
    return _package(requirement[1], requirement[2] or "") if requirement else ""


def _pipfile_packages(text: str) -> list[str]:
    lock = json.loads(text)
    pinned = [*lock.get("default", {}).items(), *lock.get("develop", {}).items()]
    return [_package(name, pin.get("version", "").lstrip("=")) for name, pin in pinned]


def _locked_packages(text: str) -> list[str]:
    pinned = tomllib.loads(text).get("package", [])
    return [_package(pin["name"], pin.get("version", "")) for pin in pinned]


def _package(name: str, version: str) -> str:
    normal = re.sub(r"[-_.]+", "-", name)
    return f"{normal}=={version}".lower()
