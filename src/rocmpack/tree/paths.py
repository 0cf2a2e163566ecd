"""Installed paths: how they are taken apart, written in recipes and shown."""

from collections.abc import Iterator

from rocmpack.messages import printable

PREFIX = "/opt/rocm"

BUILD_IDS = "/usr/lib/.build-id"


def parent(path: str) -> str:
    """The directory of a path. The root is the empty string, so joining needs no special case."""
    return path.rpartition("/")[0]


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def ancestors(path: str) -> Iterator[str]:
    while path := parent(path):
        yield path


def with_ancestors(paths: set[str]) -> set[str]:
    found = set(paths)
    for path in paths:
        while (path := parent(path)) and path not in found:
            found.add(path)
    return found


def within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory + "/")


def installed(path: str, prefix: str = PREFIX) -> str:
    """Recipes and locks write paths relative to the prefix, unless they start with a slash."""
    return path if path.startswith("/") else f"{prefix}/{path}"


def shown(path: str) -> str:
    return printable(path.removeprefix(PREFIX + "/"))
