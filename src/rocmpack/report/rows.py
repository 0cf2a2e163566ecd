"""What a summary says, losses first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rocmpack.messages import human_size
from rocmpack.report.changes import Changes, Delta, Pair
from rocmpack.system.officials import arch
from rocmpack.system.relations import Version

ARROW = " -> "
_OTHER_KEYS = ("description", "replaces", "obsoletes", "groups", "backup", "script", "scripts")


class Row(Struct, frozen=True):
    label: str
    names: Sequence[str] | Mapping[str, Sequence[str]]  # or lists, each after a word like "added"
    lines: int | None = 1  # how much of a screen it may take; None for all that it needs
    is_minor: bool = False  # only counted where the screen is full

    @property
    def parts(self) -> Mapping[str, Sequence[str]]:
        if isinstance(self.names, Mapping):
            return self.names
        return {"": self.names}

    @property
    def count(self) -> int:
        return sum(len(names) for names in self.parts.values())


Sections = dict[str, list[Row]]  # by heading


def sections(changes: Changes) -> Sections:
    """A row or a section with nothing to say is left out."""
    everything = {
        "Lost": _losses(changes),
        "To review": _for_review(changes),
        "Gained": _gains(changes),
    }
    told = defaultdict(list)
    for heading, rows in everything.items():
        for row in rows:
            if row.count:
                told[heading].append(row)
    return told


def folded(rows: list[Row]) -> list[Row]:
    """The same, with the minor rows as one row of counts."""
    major = []
    counts = []
    for row in rows:
        if row.is_minor:
            counts.append(f"{row.label} ({row.count:,})")
        else:
            major.append(row)
    if len(counts) < 2:
        return rows
    return [*major, Row("also", counts, lines=None)]


def size_rows(changes: Changes) -> list[Row]:
    sizes = {"download": changes.sizes["download"]}
    sizes |= changes.package_sizes
    texts = []
    for name, (old, new) in sizes.items():
        if new:
            is_new = name in changes.packages.added
            texts.append(_size(name, new if is_new else old, new))
    rows = [Row("Size", texts)]

    _, whole = sizes["download"]
    shares = []
    for gpu, (_, share) in changes.downloads.items():
        if 0 < share < whole:
            shares.append(f"{gpu} {human_size(share)}")
    if shares:
        lead = f"of {human_size(whole)}, a user needs for"
        rows.append(Row("Download", {lead: shares}, lines=2))
    return rows


def _size(name: str, old: int, new: int) -> str:
    before = human_size(old)
    after = human_size(new)
    if before == after:
        return f"{name} {after}"
    return f"{name} {before}{ARROW}{after}"


def _losses(changes: Changes) -> list[Row]:
    provides = _virtual_first(changes.provides.removed)
    is_relocated = changes.prefix.old != changes.prefix.new
    return [
        Row("all files moved", _pairs([changes.prefix]) if is_relocated else []),
        Row("GPUs lost", changes.gpus.removed, lines=None),
        Row("packages gone", changes.packages.removed, lines=2),
        Row("provides gone", provides, lines=2),
        Row("sonames gone", changes.sonames.removed),
        Row("sonames changed", _pairs(changes.changed_sonames)),
        Row("libraries moved", _pairs(changes.moved_libraries), lines=2),
        Row("programs gone", changes.programs.removed),
        Row("files gone", changes.lost_files),
        Row("out of runtime", changes.left_runtime),
        Row("kernels lost", _kernels(changes, "removed")),
    ]


def _for_review(changes: Changes) -> list[Row]:
    dependencies = _verbs(changes.required_packages)
    dependencies["optional added"] = changes.optional_packages.added
    dependencies["optional removed"] = changes.optional_packages.removed
    files = _verbs(changes.files)
    del files["removed"]  # those are losses
    moves = {f"to {package}:": paths for package, paths in changes.moved.items()}
    return [
        Row("licences", _verbs(changes.package_licences)),
        Row("licence texts", _verbs(changes.licence_texts)),
        Row("scripts", _verbs(changes.scripts)),
        Row("dependencies", dependencies),
        Row("system sonames", _verbs(changes.required_sonames), is_minor=True),
        Row("conflicts", _verbs(changes.conflicts)),
        Row("other metadata", _other_metadata(changes), is_minor=True),
        _archives(changes),
        Row("files", files),
        Row("moved", moves, is_minor=True),
        Row("builds", _builds(changes), lines=2),
    ]


def _gains(changes: Changes) -> list[Row]:
    provides = _virtual_first(changes.provides.added)
    return [
        Row("packages new", changes.packages.added),
        Row("GPUs gained", changes.gpus.added, lines=None),
        Row("provides new", provides, is_minor=True),
        Row("sonames new", changes.sonames.added, is_minor=True),
        Row("programs new", changes.programs.added, is_minor=True),
        Row("kernels gained", _kernels(changes, "added"), is_minor=True),
    ]


def _verbs(change: Delta) -> dict[str, list[str]]:
    return {"changed": change.changed, "added": change.added, "removed": change.removed}


def _pairs(pairs: list[Pair]) -> list[str]:
    return [pair.old + ARROW + pair.new for pair in pairs]


def _virtual_first(names: list[str]) -> list[str]:
    """Other packages depend on names such as opencl-driver, so these are never cut off."""
    virtual = arch().virtual.values()
    return sorted(names, key=lambda name: name not in virtual)


def _kernels(changes: Changes, verb: str) -> list[str]:
    kernels = []
    for library, change in changes.library_gpus.items():
        for gpu in _verbs(change)[verb]:
            kernels.append(f"{gpu} in {library}")
    return kernels


def _other_metadata(changes: Changes) -> dict[str, list[str]]:
    """The keys that no other row tells of, in the packages that both versions have."""
    come_or_gone = changes.packages.added + changes.packages.removed
    changed = []
    for package, keys in changes.metadata.items():
        if package in come_or_gone:
            continue
        for key in keys:
            _format, _, name = key.partition(".")
            if name in _OTHER_KEYS:
                changed.append(f"{key} of {package}")
    return {"changed": changed}


def _builds(changes: Changes) -> dict[str, list[str]]:
    """A new release changes them all, which goes without saying."""
    builds = defaultdict(list)
    for pkgbase, version in changes.builds.items():
        old = Version.parse(version.old)
        new = Version.parse(version.new)
        if not version.old:
            builds["added"].append(pkgbase)
        elif not version.new:
            builds["ended"].append(pkgbase)
        elif old.version == new.version:
            builds["changed"].append(pkgbase)
    return builds


def _archives(changes: Changes) -> Row:
    old = f"{changes.format.old}s"
    new = f"{changes.format.new}s"
    if old != new:
        return Row("source", [old + ARROW + new])
    parts = _verbs(changes.rpms)
    parts["renamed"] = _pairs(changes.renamed_rpms)
    return Row(new, parts)
