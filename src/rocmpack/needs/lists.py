"""Python packages as `NAME==VERSION`: from a list of them, or from the name of a wheel."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rocmpack.formats.python import normal_name, says_rocm
from rocmpack.messages import RocmpackError

SUFFIXES = (".txt", ".in", ".lock")
MAX_LIST_BYTES = 32 << 20
MAX_LIST_LINES = 500_000
_MAX_LISTS = 100
_SHOWN = 80  # characters of a line
_ORIGINS = ("source", "index", "extras")
_HINT = "give a requirements.txt, a Pipfile.lock or a uv.lock"
# No pattern goes back over what it has read, so that a long line takes no longer than many short.
_REQUIREMENT = re.compile(
    r"([^\W_][\w.-]*+)\s*+(?:\[[^\]]*+\])?\s*+(?:===?\s*+([^\s;\\,]++)|(?=[<>~!(;\\]|--|$))"
)
_WHEEL = re.compile(r"(?<![\w.])([\w.]{1,200}+)-(\d[^-/]{0,200}+)-[^/\s]{0,200}\.whl")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*+(\S+)")
_OPTION = re.compile(r"-(?!e|-editable)")
# cupy-rocm-5-0, jax-rocm60-pjrt, jax-rocm10-plugin and 2.3.0+rocm6.0. No wheel is for ROCm 1.
_MAJOR = re.compile(r"rocm-?(1\d|\d)")
_TENSORFLOW_MAJOR = re.compile(r"tensorflow-rocm==\d+\.\d+\.\d+\.(1\d|\d)\d\d$")


class Listing:
    def __init__(self, path: Path) -> None:
        self.packages: list[str] = []
        self.of_rocm: dict[str, str] = {}  # what says ROCm, with its package if it has one
        self.unread: list[str] = []
        self._files: set[Path] = set()
        if path.suffix.lower() == ".lock":
            self._read_lock(path)
        else:
            self._read_requirements(path)

    def _read_requirements(self, path: Path) -> None:
        self._files.add(path.resolve())
        for whole in _text_of(path).splitlines():
            line = _without_comment(whole)
            if include := _INCLUDE.match(line):
                name = include[1]
                self._draw_in(path.parent / name, name)
            elif line:
                self._read_line(line)

    def _draw_in(self, path: Path, name: str) -> None:
        if not path.is_file() or len(self._files) > _MAX_LISTS:
            self.unread.append(name)
        elif path.resolve() not in self._files:
            self._read_requirements(path)

    def _read_line(self, line: str) -> None:
        package = wheel_package(line)
        if not package and (requirement := _REQUIREMENT.match(line)):
            name, version = requirement.groups("")
            package = as_package(name, version)
        shown = line.rstrip("\\ ")[:_SHOWN]
        if package:
            self.packages.append(package)
        elif not _OPTION.match(line):
            self.unread.append(shown)
        if says_rocm(line):
            self.of_rocm[shown] = package

    def _read_lock(self, path: Path) -> None:
        try:
            for name, pin in _pins_in(_text_of(path)):
                self._read_pin(name, pin)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            message = f"{path} cannot be read as a list of packages: {error}"
            raise RocmpackError(message, _HINT) from error
        if not self.packages:
            self.unread.append(path.name)

    def _read_pin(self, name: str, pin: Any) -> None:
        version = pin.get("version", "").lstrip("=")
        package = as_package(name, version)
        self.packages.append(package)
        origins = [pin[key] for key in _ORIGINS if key in pin]
        words = f"{package} {origins}".replace("'", "")
        if says_rocm(words):
            self.of_rocm[package.removesuffix("==")] = package


def as_package(name: str, version: str) -> str:
    return f"{normal_name(name)}=={version.lower()}"


def wheel_package(text: str) -> str:
    if ".whl" not in text:
        return ""
    wheel = _WHEEL.search(text.replace("%2B", "+"))
    return as_package(*wheel.groups()) if wheel else ""


def major_in(package: str) -> int | None:
    """The major release of ROCm that a package's name or version says it is for."""
    stated = _MAJOR.search(package) or _TENSORFLOW_MAJOR.match(package)
    return int(stated[1]) if stated else None


def _without_comment(line: str) -> str:
    spaced = " " + line.replace("\t", " ")
    content, _, _comment = spaced.partition(" #")
    return content.strip()


def _pins_in(text: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("{"):
        pipfile = json.loads(text)
        for group in ("default", "develop"):
            yield from pipfile.get(group, {}).items()
    else:
        for pin in tomllib.loads(text).get("package", []):
            yield pin["name"], pin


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
