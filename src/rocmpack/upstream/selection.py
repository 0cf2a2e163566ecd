"""A release, and the archives that are chosen for it from each of the recipe's sources."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from rocmpack.data import load
from rocmpack.gpu.targets import gpus_in_name, narrowed, override_hint
from rocmpack.lock.pins import PinnedSource, Pins, noun_for
from rocmpack.lock.scan import Scan
from rocmpack.lock.stale import is_settled, named_libraries
from rocmpack.messages import RocmpackError
from rocmpack.recipe.schema import Recipe, Source, filled, release_values
from rocmpack.system.distros import system_libraries
from rocmpack.system.release import Release
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename
from rocmpack.upstream.indexes.repository import Offer, Repository
from rocmpack.upstream.releases import Catalogue
from rocmpack.upstream.resolve import Resolver
from rocmpack.upstream.trust.policy import Trust


class Choice(Struct, frozen=True):
    """What is taken from one source."""

    source: Source
    before: PinnedSource | None  # the source of this name in the earlier lock
    repository: Repository
    resolver: Resolver
    trust: Trust

    @property
    def offers(self) -> list[Offer]:
        return sorted(self.resolver.chosen.values(), key=lambda offer: offer.name)

    def url_of(self, offer: Offer) -> str:
        return f"{self.source.url}/{offer.location}"


class Selection(Struct, frozen=True):
    release: Release
    choices: list[Choice]  # the unnamed source's first

    @property
    def source(self) -> Source:
        return self.choices[0].source

    @property
    def offers(self) -> list[Offer]:
        return [offer for choice in self.choices for offer in choice.offers]

    @property
    def noun(self) -> str:
        return noun_for(choice.source.format for choice in self.choices)


def select(
    catalogue: Catalogue, release: Release, before: Pins | None, key_file: Path | None
) -> Selection:
    """Each source's roots and all that they require, from the indexes alone."""
    recipe = catalogue.recipe
    selection = Selection(release, [])
    for name in ("", *(source.name for source in recipe.named_sources_for(release))):
        source = catalogue.source_of(release, name)
        pinned = before.source_named(name) if before else None
        trust = Trust(source, pinned, key_file, catalogue.gatherer)
        repository = catalogue.repository_of(source, release)
        trust.verify_index(repository.signed_index, ())
        offers = catalogue.offers_of(repository, source, release)
        # A tarball is chosen by its name in the recipe, whichever GPUs that speaks of.
        gfx = () if source.format == "tarball" else recipe.slim.gfx
        resolver = Resolver(offers, source, recipe.path, repository.rules, gfx, selection.offers)
        if not name:
            _check_gpus(recipe, release, resolver)
        trust.verify_index(repository.signed_index, resolver.chosen.values())
        selection.choices.append(Choice(source, pinned, repository, resolver, trust))
    return selection


def _check_gpus(recipe: Recipe, release: Release, resolver: Resolver) -> None:
    """From 7.14 a GPU's kernels are in archives of its own, so its absence shows in the index.

    The plan would find it out too, but only after the download, and without the other GPUs.
    """
    if not any(name.startswith("amdrocm") for name in resolver.other_gpus):
        return
    available = gpus_in_name(" ".join([*resolver.chosen, *resolver.other_gpus]))
    for gpu in narrowed(recipe.slim.gfx, available):
        if gpu not in available:
            message = f"{recipe.path}: release {release} has nothing for {gpu}"
            hint = override_hint(gpu, available) or "choose one of those"
            raise RocmpackError(f"{message}\nIt has {', '.join(available)}", hint)


class _Headers(Struct, frozen=True, forbid_unknown_fields=True):
    library: str
    directory: str
    archives: tuple[str, ...]


class _Holders(Struct, frozen=True, forbid_unknown_fields=True):
    groups: dict[str, tuple[str, ...]]
    headers: tuple[_Headers, ...]


class Completion:
    """Adds to a selection, and remembers for which library it added each archive."""

    def __init__(self, recipe: Recipe, selection: Selection) -> None:
        self.needed_for: dict[str, str] = {}
        self.named_for: dict[str, str] = {}
        self._recipe = recipe
        self._selection = selection
        self._known = load("holders", _Holders)
        self._asked: set[str] = set()
        self._notes: list[str] = []

    def add_for(self, scans: Collection[Scan]) -> None:
        """`scans` are those of all the archives that are chosen so far."""
        present, linked = _libraries_in(scans)
        needed = {name for name in linked - present if not self._is_settled(name)}
        named = named_libraries(self._recipe) - _with_bare_names(present)
        missing = (needed | named) - self._asked - system_libraries().keys()
        self._asked |= missing
        # The unnamed source comes first, so an add-on gets the release's own libraries.
        for choice in self._selection.choices:
            listed = choice.repository.holders(missing) if missing else {}
            for name in sorted(missing):
                holders = listed.get(name) or self._guess(name, choice)
                if holder := choice.resolver.add_holder(name, holders):
                    reasons = self.needed_for if name in needed else self.named_for
                    reasons[holder.name] = name
                    missing.remove(name)
        if len(self._selection.offers) == len(scans):  # else newcomers may have them
            self._add_headers(scans, set(map(library_stem, present)))

    def notes(self, scans: Mapping[str, Scan]) -> list[str]:
        notes = []
        for archive, library in (self.needed_for | self.named_for).items():
            present, _ = _libraries_in([scans[archive]])
            how = "which has" if library in _with_bare_names(present) else "in search of"
            notes.append(f"added {archive}, {how} {library}")
        return notes + self._notes

    def whereabouts(self, packages: Iterable[str], choice: Choice) -> dict[str, str]:
        """For names like `cmake(rocprim)`, the archive that has it and was not chosen."""
        found = {}
        for package in sorted(packages):
            holder = choice.resolver.spare_provider(package) or self._guess_devel(package, choice)
            if holder and holder not in choice.resolver.chosen:
                found[package] = holder
        return found

    def _guess_devel(self, package: str, choice: Choice) -> str:
        component = package.partition("(")[2].removesuffix(")").lower().removeprefix("lib")
        bases = [component.replace("_", "-")]
        for group, stems in self._known.groups.items():
            if f"lib{component}" in map(str.lower, stems):
                bases.append(group)
        names = []
        for base in bases:
            name, series, _ = base.partition("{series}")
            names += [f"{name}-devel{series}", f"{name}-dev{series}"]
        return "".join(self._first_offered(names, choice))

    def _is_settled(self, soname: str) -> bool:
        return is_settled(soname, self._recipe, self._selection.release)

    def _guess(self, name: str, choice: Choice) -> list[str]:
        """Where AMD usually puts a library. An apt repository lists no files."""
        stem = library_stem(name)
        if choice.source.format != "deb" or not stem:
            return []
        known = rocm_library(name)
        groups = [group for group, stems in self._known.groups.items() if stem in stems]
        classic = known.rpm if known else stem.removeprefix("lib").replace("_", "-").lower()
        return self._first_offered([*groups, classic], choice)

    def _add_headers(self, scans: Collection[Scan], stems: set[str]) -> None:
        main = self._selection.choices[0]
        for headers in self._known.headers:
            if headers.library not in stems or headers.directory in self._asked:
                continue
            self._asked.add(headers.directory)
            if any(_has_directory(scan, headers.directory) for scan in scans):
                continue
            names = self._first_offered(headers.archives, main)
            why = f"{headers.directory}, which {headers.library} includes at run time"
            if holder := main.resolver.add_holder(headers.directory, names):
                self._notes.append(f"added {holder.name} for {why}")
            else:
                self._notes.append(f"no pinned {self._selection.noun} has {why}")

    def _first_offered(self, templates: Iterable[str], choice: Choice) -> list[str]:
        values = release_values(self._selection.release)
        names = (filled(template, values) for template in templates)
        return list(filter(choice.resolver.has, names))[:1]


def _libraries_in(scans: Iterable[Scan]) -> tuple[set[str], set[str]]:
    """The names that these archives offer to the loader, and those that they link."""
    present: set[str] = set()
    linked: set[str] = set()
    for scan in scans:
        for entry in scan.entries:
            if entry.elf:
                present.update((basename(entry.path), entry.elf.soname))
                linked.update(entry.elf.needed)
            elif entry.kind == "link":
                present.add(basename(entry.path))
    return present, linked


def _with_bare_names(names: set[str]) -> set[str]:
    """The plan makes the link libx.so where AMD has only libx.so.1."""
    return names | {f"{stem}.so" for stem in map(library_stem, names) if stem}


def _has_directory(scan: Scan, directory: str) -> bool:
    return any(f"/{directory}/" in entry.path for entry in scan.entries)
