"""What differs when an archive of the pinned release comes back with another hash."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from rocmpack.lock.pins import Lock, Pin, Pins
from rocmpack.messages import RocmpackError, printable, some
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import BUILD_IDS, within
from rocmpack.upstream.transport.cache import Cache

_MOST_PATHS = 50


class Republished(Struct, frozen=True):
    filename: str
    new_filename: str
    old_sha256: str
    new_sha256: str
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    remark: str = ""

    def lines(self) -> Iterator[str]:
        heading = f"{self.filename} no longer matches its pin"
        if self.new_filename != self.filename:
            heading += f"; it is now {self.new_filename}"
        yield heading
        kinds = {"added": self.added, "removed": self.removed, "changed": self.changed}
        for kind, paths in kinds.items():
            if paths:
                yield f"{kind}: {some(paths, _MOST_PATHS)}"
        if self.remark:
            yield self.remark


class RepublishedError(RocmpackError):
    def __init__(self, lines: Iterable[str], release: str) -> None:
        command = f"rocmpack bump {release} --accept-republished"
        hint = f"AMD sometimes replaces published files. If you accept this, run {command}"
        super().__init__("\n".join(lines), hint)


def republished(before: Pins | None, after: Pins) -> list[tuple[Pin, Pin]]:
    """Each old pin with the new one that has taken its place."""
    if before is None:
        return []
    by_url = {before.url_of(pin): pin for pin in before.archives}
    pairs = []
    for new in after.archives:
        at_same_url = by_url.get(after.url_of(new))  # an add-on outlasts a release
        old = at_same_url or _rebuilt_as(new, before, after)
        if old and old.sha256 != new.sha256:
            pairs.append((old, new))
    return pairs


def _rebuilt_as(new: Pin, before: Pins, after: Pins) -> Pin | None:
    """What the same request gave before, under another file name."""
    source = after.source_of(new.name)
    earlier = before.source_named(source.name)
    if earlier is None or before.release != after.release:
        return None
    # Another repository is the recipe's choice, and has other files by right.
    if earlier.url != source.url or earlier.format != source.format:
        return None
    # One URL has the debs of several suites, or tarballs in several compressions.
    if source.format != "rpm" and earlier.digest != source.digest:
        return None
    for old in earlier.archives:
        is_update = source.name and old.version != new.version  # an add-on's own next release
        if old.name == new.name and not is_update:
            return old
    return None


def examine(old: Pin, new: Pin, before: Lock | None, after: Lock, cache: Cache) -> Republished:
    found = Republished(old.filename, new.filename, old.sha256, new.sha256)
    source = after.pins.source_of(new.name)
    if old.content == new.content:
        wrapping = "signature or header" if source.format == "rpm" else "packing"
        scripts = ", with the install scripts" if old.script != new.script else ""
        return structs.replace(found, remark=f"only the {wrapping} differs{scripts}")
    old_scan = cache.load_scan(old.sha256)
    new_scan = cache.load_scan(new.sha256)
    if old_scan and new_scan:
        return _with_differences(found, old_scan.entries, new_scan.entries, source.prefix)
    if before:
        old_entries = before.inventories[old.name]
        new_entries = after.inventories[new.name]
        found = _with_differences(found, old_entries, new_entries, source.prefix)
    remark = (
        "files have changed that the lock may not tell apart; "
        f"the pinned {source.format} is no longer in the cache"
    )
    return structs.replace(found, remark=remark)


def lines_of(files: Iterable[Republished]) -> list[str]:
    return [line for file in files for line in file.lines()]


def _with_differences(
    found: Republished, old_entries: Iterable[Entry], new_entries: Iterable[Entry], prefix: str
) -> Republished:
    old = _by_path(old_entries, prefix)
    new = _by_path(new_entries, prefix)
    in_both = old.keys() & new.keys()
    changed = [path for path in in_both if old[path] != new[path]]
    return structs.replace(
        found,
        added=tuple(sorted(new.keys() - old.keys())),
        removed=tuple(sorted(old.keys() - new.keys())),
        changed=tuple(sorted(changed)),
    )


def _by_path(entries: Iterable[Entry], prefix: str) -> dict[str, Entry]:
    by_path = {}
    for entry in entries:
        if not within(entry.path, BUILD_IDS):
            path = entry.path.removeprefix(f"{prefix}/")
            by_path[printable(path)] = entry
    return by_path
