"""Python packages as `NAME==VERSION`: from a list of them, or from the name of a wheel."""

import json
import re
import tomllib
from pathlib import Path

from rocmpack.messages import RocmpackError

SUFFIXES = (".txt", ".in", ".lock")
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


def read_list(path: Path) -> tuple[list[str], list[str]]:
    """The packages, and the other files that a requirements file draws in with -r."""
    text = _text_of(path)
    if path.suffix.lower() != ".lock":
        lines = text.splitlines()
        included = [include[1] for include in map(_INCLUDE.match, lines) if include]
        return list(filter(None, map(_required, lines))), included
    try:
        return _locked_packages(text), []
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        message = f"{path} cannot be read as a list of packages: {error}"
        raise RocmpackError(message, _HINT) from error


def wheel_package(text: str) -> str:
    wheel = _WHEEL.search(text.replace("%2B", "+")) if ".whl" in text else None
    return _package(wheel[1], wheel[2]) if wheel else ""


def major_in(package: str) -> int | None:
    """The major release of ROCm that a package's name or version says it is for."""
    stated = _MAJOR.search(package) or _TENSORFLOW_MAJOR.match(package)
    return int(stated[1]) if stated else None


def _text_of(path: Path) -> str:
    if path.stat().st_size > MAX_LIST_BYTES:
        raise RocmpackError(f"{path} is past the limit of {MAX_LIST_BYTES >> 20} MiB", _HINT)
    text = path.read_text("utf-8-sig", errors="replace")
    if text.count("\n") > MAX_LIST_LINES:
        raise RocmpackError(f"{path} is past the limit of {MAX_LIST_LINES:,} lines", _HINT)
    if "\0" in text:
        hint = "save it as UTF-8; in Windows PowerShell, > writes UTF-16"
        raise RocmpackError(f"{path} is UTF-16 or binary, and not UTF-8 text", hint)
    return text


def _required(line: str) -> str:
    stated = line.partition(" #")[0]
    if stated.lstrip().startswith("#"):
        return ""
    if wheel := wheel_package(stated):
        return wheel
    requirement = _REQUIREMENT.match(stated)
    return _package(requirement[1], requirement[2] or "") if requirement else ""


def _locked_packages(text: str) -> list[str]:
    if text.lstrip().startswith("{"):
        lock = json.loads(text)
        pinned = [*lock.get("default", {}).items(), *lock.get("develop", {}).items()]
    else:
        pinned = [(pin["name"], pin) for pin in tomllib.loads(text).get("package", [])]
    return [_package(name, pin.get("version", "").lstrip("=")) for name, pin in pinned]


def _package(name: str, version: str) -> str:
    normal = re.sub(r"[-_.]+", "-", name)
    return f"{normal}=={version}".lower()
