"""From scanned archives to a lock.

What would change with every release and tell a reviewer nothing is left out.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from rocmpack.lock.pins import Pin, text_digest, tidied
from rocmpack.messages import RocmpackError, printable
from rocmpack.system.release import Release, upstream_prefix
from rocmpack.tree.entry import Entry, is_licence_text
from rocmpack.tree.paths import BUILD_IDS, ancestors, parent, within


class Scan(Struct, frozen=True):
    """All that reading one archive tells: absolute paths, exact sizes and every file's digest."""

    name: str
    version: str
    build: str
    licence: str
    built: int
    large: bool
    script: str
    requires: tuple[str, ...]
    entries: tuple[Entry, ...] = ()
    enclosing: str = ""  # the one directory that holds all of a tarball


def discover_prefix(scans: Iterable[Scan], noun: str = "rpm") -> str:
    """The directory under /opt that most archives install into."""
    rocm_votes: Counter[str] = Counter()
    other_votes: Counter[str] = Counter()
    for scan in scans:
        paths = (entry.path for entry in scan.entries if entry.kind != "dir")
        directories = {parent(path) + "/" for path in paths if path.startswith("/opt/")}
        prefixes = {upstream_prefix(directory) for directory in directories}
        tops = {"/".join(directory.split("/")[:3]) for directory in directories}
        rocm_votes.update(sorted(prefixes - {""}))
        other_votes.update(sorted(tops - {"/opt/"}))
    votes = rocm_votes or other_votes
    if not votes:
        hint = f"name ROCm's own {noun}s in the recipe's source"
        raise RocmpackError(f"these {noun}s install nothing under /opt", hint)
    [(prefix, _)] = votes.most_common(1)
    return prefix


def inventories_of(
    scans: Sequence[Scan], prefixes: Mapping[str, str]
) -> dict[str, tuple[Entry, ...]]:
    """`prefixes` has each archive's, by its name."""
    holders: Counter[str] = Counter()
    for scan in scans:
        inside = prefixes[scan.name] + "/"
        files = (entry.path for entry in scan.entries if entry.kind == "file")
        holders.update(path.removeprefix(inside) for path in files)
    inventories = {}
    for scan in scans:
        listed = _listed(scan, prefixes[scan.name], holders)
        inventories[scan.name] = tuple(listed)
    return inventories


def _listed(scan: Scan, prefix: str, holders: Counter[str]) -> Iterator[Entry]:
    """With relative paths and rough sizes, and a digest only where the plan will compare it."""
    implied = {prefix, *ancestors(prefix)}
    for entry in scan.entries:
        is_implied = entry.kind == "dir" and entry.path in implied
        if is_implied or within(entry.path, BUILD_IDS):
            continue
        path = entry.path.removeprefix(prefix + "/")
        is_compared = holders[path] > 1 or is_licence_text(entry.path)
        elf = entry.elf
        if elf and elf.gpu_code:
            gpu_code = tuple((target, rough(size)) for target, size in elf.gpu_code)
            elf = structs.replace(elf, gpu_code=gpu_code)
        yield structs.replace(
            entry,
            path=path,
            twin=entry.twin.removeprefix(prefix + "/"),
            size=rough(entry.size),
            digest=entry.digest[:16] if is_compared else "",
            elf=elf,
        )


def stems_of(names: Iterable[str], release: Release) -> Mapping[str, str]:
    """Each archive's name without the release in it, unless that would make two the same."""
    stems = {}
    for name in names:
        stem = name.replace(str(release), "").replace(release.series, "")
        stems[name] = stem.strip("-.") or name
    taken = Counter(stems.values())
    return {name: stem if taken[stem] == 1 else name for name, stem in stems.items()}


def pin_of(scan: Scan, listing: str, *, stem: str, location: str, size: int, sha256: str) -> Pin:
    content = "".join(
        f"{entry.path}\0{entry.mode}\0{entry.digest}{entry.target}\0" for entry in scan.entries
    )
    return Pin(
        name=scan.name,
        stem=stem,
        version=scan.version,
        build=scan.build,
        location=location,
        size=size,
        sha256=sha256,
        licence=scan.licence,
        built=scan.built,
        content=hashlib.sha256(content.encode(errors="surrogateescape")).hexdigest()[:16],
        inventory=text_digest(listing),
        script=text_digest(tidied(scan.script)) if scan.script else "",
        large=scan.large,
        enclosing=scan.enclosing,
    )


def rough(size: int) -> int:
    """Two significant digits."""
    digits = len(str(size))
    return round(size, 2 - digits)


def for_review(scripts: Iterable[tuple[str, str]]) -> str:
    """Each script under its name. Only tabs and line ends reach a reviewer's terminal raw."""
    parts = [f"%{name}\n{body.strip()}\n" for name, body in scripts if body.strip()]
    return re.sub(r"[^\t\n]+", lambda run: printable(run[0]), "\n".join(parts))
