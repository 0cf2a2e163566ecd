"""Tables of what changes with AMD or a distro."""

from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def load(name: str, shape: type[T]) -> T:
    path = Path(__file__).with_name(f"{name}.toml")
    return msgspec.toml.decode(path.read_bytes(), type=shape)
