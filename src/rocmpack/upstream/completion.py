"""The archives that AMD's own dependencies miss, which only the downloaded files show."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from rocmpack.data import load
from rocmpack.lock.scan import Scan
from rocmpack.lock.stale import is_settled, named_libraries
from rocmpack.recipe.schema import Recipe, filled, release_values
from rocmpack.system.distros import system_libraries
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename
from rocmpack.upstream.selection import Choice, Selection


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
        self._header_notes: list[str] = []

    def add_for(self, scans: Collection[Scan]) -> None:
        """`scans` are those of all the archives that are chosen so far."""
        present, linked = _libraries_in(scans)
        needed = self._unsettled(linked - present)
        named = named_libraries(self._recipe) - _with_bare_names(present)
        missing = needed | named
        missing -= system_libraries().keys()
        missing -= self._asked
        self._asked |= missing

        # The unnamed source comes first, so an add-on gets the release's own libraries.
        for choice in self._selection.choices:
            for library, archive in self._add_holders(missing, choice):
                reasons = self.needed_for if library in needed else self.named_for
                reasons[archive] = library
                missing.remove(library)
        has_newcomers = len(self._selection.offers) > len(scans)
        if not has_newcomers:  # else they may have the headers
            self._add_headers(scans, present)

    def notes(self, scans: Mapping[str, Scan]) -> Iterator[str]:
        reasons = self.needed_for | self.named_for
        for archive, library in reasons.items():
            present, _ = _libraries_in([scans[archive]])
            if library in _with_bare_names(present):
                yield f"added {archive}, which has {library}"
            else:
                yield f"added {archive}, in search of {library}"
        yield from self._header_notes

    def whereabouts(self, packages: Iterable[str], choice: Choice) -> dict[str, str]:
        """For names like `cmake(rocprim)`, the archive that has it and was not chosen."""
        resolver = choice.resolver
        found = {}
        for package in sorted(packages):
            holder = resolver.spare_provider(package) or self._guess_devel(package, choice)
            if holder and holder not in resolver.chosen:
                found[package] = holder
        return found

    def _unsettled(self, sonames: Iterable[str]) -> set[str]:
        release = self._selection.release
        return {name for name in sonames if not is_settled(name, self._recipe, release)}

    def _add_holders(self, libraries: set[str], choice: Choice) -> Iterator[tuple[str, str]]:
        """Gives each library that was found, with its archive."""
        if not libraries:
            return
        listed = choice.repository.holders(libraries)
        for library in sorted(libraries):
            names = listed.get(library) or [self._guess(library, choice)]
            holder = choice.resolver.add_holder(library, names)
            if holder:
                yield library, holder.name

    def _add_headers(self, scans: Collection[Scan], present: set[str]) -> None:
        main = self._selection.choices[0]
        stems = {library_stem(name) for name in present}
        for headers in self._known.headers:
            directory = headers.directory
            if headers.library not in stems or directory in self._asked:
                continue
            self._asked.add(directory)
            if any(_has_directory(scan, directory) for scan in scans):
                continue
            name = self._first_offered(headers.archives, main)
            holder = main.resolver.add_holder(directory, [name])
            why = f"{directory}, which {headers.library} includes at run time"
            if holder:
                self._header_notes.append(f"added {holder.name} for {why}")
            else:
                self._header_notes.append(f"no pinned {self._selection.noun} has {why}")

    def _guess(self, library: str, choice: Choice) -> str:
        """Where AMD usually puts a library. An apt repository lists no files."""
        stem = library_stem(library)
        if choice.source.format != "deb" or not stem:
            return ""
        known = rocm_library(library)
        classic = known.rpm if known else _as_package_name(stem)
        return self._first_offered([*self._groups_with(stem), classic], choice)

    def _guess_devel(self, package: str, choice: Choice) -> str:
        component = package.partition("(")[2].removesuffix(")")
        stem = "lib" + component.removeprefix("lib")
        names = []
        for runtime in (_as_package_name(stem), *self._groups_with(stem)):
            name, series, _ = runtime.partition("{series}")
            names.append(f"{name}-devel{series}")
            names.append(f"{name}-dev{series}")
        return self._first_offered(names, choice)

    def _groups_with(self, stem: str) -> Iterator[str]:
        for group, stems in self._known.groups.items():
            if stem.lower() in map(str.lower, stems):
                yield group

    def _first_offered(self, templates: Iterable[str], choice: Choice) -> str:
        values = release_values(self._selection.release)
        for template in templates:
            name = filled(template, values)
            if name in choice.resolver.stock.named:
                return name
        return ""


def _as_package_name(stem: str) -> str:
    return stem.removeprefix("lib").replace("_", "-").lower()


def _libraries_in(scans: Iterable[Scan]) -> tuple[set[str], set[str]]:
    """The names that these archives offer to the loader, and those that they link."""
    present: set[str] = set()
    linked: set[str] = set()
    for scan in scans:
        for entry in scan.entries:
            if entry.elf or entry.kind == "link":
                present.add(basename(entry.path))
            if entry.elf:
                present.add(entry.elf.soname)
                linked.update(entry.elf.needed)
    return present, linked


def _with_bare_names(names: set[str]) -> set[str]:
    """The plan makes the link libx.so where AMD has only libx.so.1."""
    stems = {library_stem(name) for name in names}
    return names | {f"{stem}.so" for stem in stems if stem}


def _has_directory(scan: Scan, directory: str) -> bool:
    return any(f"/{directory}/" in entry.path for entry in scan.entries)
