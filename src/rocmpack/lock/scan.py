"""From scanned archives to a lock.

What would change with every release and tell a reviewer nothing is left out.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, structs

from rocmpack.lock.inventory import format_inventory, needs_schema_2
from rocmpack.lock.pins import NEWEST_SCHEMA, SCHEMA, Lock, Pin, text_digest, tidied
from rocmpack.messages import RocmpackError, printable
from rocmpack.system.release import Release, upstream_prefix
from rocmpack.tree.entry import Entry, is_licence_text
from rocmpack.tree.paths import BUILD_IDS, ancestors, parent, within

_PINS_KEYS_OF_SCHEMA_2 = ("deb", "tarball", "gfx", "base", "reason", "history")
_PIN_KEYS_OF_SCHEMA_2 = ("requires", "recommends", "needed_for", "named_for")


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


def inventories_of(scans: Sequence[Scan], prefix: str) -> dict[str, tuple[Entry, ...]]:
    holders: Counter[str] = Counter()
    for scan in scans:
        holders.update(entry.path for entry in scan.entries if entry.kind == "file")
    implied = {prefix, *ancestors(prefix)}

    def is_listed(entry: Entry) -> bool:
        is_implied = entry.kind == "dir" and entry.path in implied
        return not is_implied and not within(entry.path, BUILD_IDS)

    def inventory_of(scan: Scan) -> tuple[Entry, ...]:
        listed = filter(is_listed, scan.entries)
        return tuple(_steadied(entry, prefix, holders[entry.path] > 1) for entry in listed)

    return {scan.name: inventory_of(scan) for scan in scans}


def _steadied(entry: Entry, prefix: str, is_shared: bool) -> Entry:
    """With a relative path and rough sizes, and a digest only if the plan will compare it."""
    elf = entry.elf
    if elf and elf.gpu_code:
        gpu_code = tuple((target, rough(size)) for target, size in elf.gpu_code)
        elf = structs.replace(elf, gpu_code=gpu_code)
    is_compared = is_shared or is_licence_text(entry.path)
    return structs.replace(
        entry,
        path=entry.path.removeprefix(prefix + "/"),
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


def pin_of(
    scan: Scan,
    inventory: Iterable[Entry] | str,
    *,
    stem: str,
    location: str,
    size: int,
    sha256: str,
) -> Pin:
    """`inventory` may be given as text, if it has been formatted already."""
    listing = inventory if isinstance(inventory, str) else format_inventory(inventory)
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


def schema_for(lock: Lock) -> int:
    """The oldest schema that holds all of its facts, so that an older rocmpack may read it."""
    pins = lock.pins
    if any(getattr(pins, key) for key in _PINS_KEYS_OF_SCHEMA_2):
        return NEWEST_SCHEMA
    for pin in pins.archives:
        has_new_key = any(getattr(pin, key) for key in _PIN_KEYS_OF_SCHEMA_2)
        if has_new_key or needs_schema_2(lock.inventories[pin.name]):
            return NEWEST_SCHEMA
    return SCHEMA


def rough(size: int) -> int:
    """Two significant digits."""
    return size if size < 100 else round(size, 2 - len(str(size)))


def for_review(scripts: Iterable[tuple[str, str]]) -> str:
    """Each script under its name. Only tabs and line ends reach a reviewer's terminal raw."""
    parts = [f"%{name}\n{body.strip()}\n" for name, body in scripts if body.strip()]
    lines = "\n".join(parts).split("\n")
    return "\n".join(map(_printable_line, lines))


def _printable_line(line: str) -> str:
    return "\t".join(map(printable, line.split("\t")))
