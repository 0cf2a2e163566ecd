"""The recipe: what a maintainer wants, for any number of releases.

Locks and stamps hold digests of these records, so a key is never renamed and a new one has a
default. A key that starts with an underscore is not typed: reading the recipe fills it in.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import msgspec
from msgspec import Meta, Struct, field, structs

from rocmpack.system.release import Release
from rocmpack.tree.entry import ArchiveFormat, Half, Role
from rocmpack.tree.paths import PREFIX, basename, parent
from rocmpack.tree.patterns import matches_any

Names = Annotated[tuple[str, ...], Meta(min_length=1)]
PackageFormat = Literal["arch", "rpm"]
DESCRIPTION = "ROCm, the GPU compute stack, repacked from AMD's rpms"
ALL_GPUS = "multiarch"  # AMD's name for the tarball that has every family
_BRACES = re.compile(r"\$\{\{?\w+\} | \{(?P<escaped>\{\w+\})\} | \{(?P<key>\w+)\}", re.VERBOSE)


def filled(text: str, values: Mapping[str, str]) -> str:
    """`{key}` gives its value and `{{key}}` gives `{key}`. `${key}` and other braces stay."""

    def replacement(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        return values.get(found["key"], found[0])

    return _BRACES.sub(replacement, text)


def escaped(text: str) -> str:
    """What `filled` turns into this text."""
    return re.sub(r"(?<!\$)(?<!\$\{)\{\w+\}", r"{\g<0>}", text)


def placeholders_in(text: str) -> list[str]:
    return [found["key"] for found in _BRACES.finditer(text) if found["key"]]


def filled_in(value: Any, values: Mapping[str, str]) -> Any:
    """The same for a key's value of any type."""
    if isinstance(value, str):
        return filled(value, values)
    if isinstance(value, tuple):
        return tuple(filled_in(item, values) for item in value)
    if isinstance(value, Table):
        return value.with_values(values)
    return value


def release_values(release: Release) -> dict[str, str]:
    return {"release": release.directory, "version": str(release), "series": release.series}


def name_values(name: str) -> dict[str, str]:
    return {"name": name, "stem": name.removesuffix("-bin")}


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    UNFILLED: ClassVar[tuple[str, ...]] = ()  # the keys that `with_values` leaves alone

    def with_values(self, values: Mapping[str, str]) -> Self:
        """This table with its placeholders filled in."""
        changes = {}
        for key, value in structs.asdict(self).items():
            if key not in self.UNFILLED:
                changes[key] = filled_in(value, values)
        return structs.replace(self, **changes)


class Ranged(Table, frozen=True, kw_only=True):
    releases: str = ""
    inherited: bool = field(default=False, name="_inherited")  # written in a base
    # An heir has a table for the same path or package, but only in some releases.
    overridden: bool = field(default=False, name="_overridden")
    slashed: bool = field(default=False, name="_slashed")  # `path` or `to` had a closing slash


class Source(Ranged, frozen=True):
    url: str
    name: str = ""  # a named source is used beside the unnamed one, which chooses the release
    rpms: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    unsigned: bool = False
    key_url: str = ""
    fingerprint: str = ""
    debs: tuple[str, ...] = ()
    tarballs: tuple[str, ...] = ()
    suite: str = "stable"
    component: str = "main"

    @property
    def format(self) -> ArchiveFormat:
        if self.debs:
            return "deb"
        if self.tarballs:
            return "tarball"
        return "rpm"

    @property
    def roots(self) -> tuple[str, ...]:
        return self.rpms or self.debs or self.tarballs

    def at(self, release: Release, family: str = ALL_GPUS) -> "Source":
        """This source with the release and the GPU family filled in."""
        values = release_values(release) | {"family": family}
        names = {}
        for key in ("url", "rpms", "debs", "tarballs", "optional", "skip"):
            names[key] = filled_in(getattr(self, key), values)
        return structs.replace(self, releases="", inherited=False, **names)

    @property
    def is_shared(self) -> bool:
        """Whether one repository holds every release."""
        return "{" not in self.url

    @property
    def listing_url(self) -> str:
        """The directory that holds one directory for each release."""
        return parent(self.url.partition("{")[0])


class RoleRule(Ranged, frozen=True):
    paths: Names
    role: Role


class Move(Ranged, frozen=True):
    source: str = field(name="from")
    to: str

    def destination(self, is_directory: bool) -> str:
        """A file goes into `bin/`. A directory is merged with it."""
        if self.slashed and not is_directory:
            return f"{self.to}/{basename(self.source)}"
        return self.to


class File(Ranged, frozen=True):
    path: str
    text: str
    executable: bool = False
    source: str = ""  # instead of text; once read, relative to the repository
    source_bytes: bytes = field(default=b"", name="_source_bytes")
    placeholders: bool = False

    UNFILLED = ("source", "text")

    @property
    def content(self) -> bytes:
        return self.source_bytes if self.source else self.text.encode()


class Link(Ranged, frozen=True):
    path: str
    target: str


class TextEdit(Ranged, frozen=True):
    paths: Names
    old: str = field(name="replace")
    new: str = field(name="with")
    placeholders: bool = False

    UNFILLED = ("old", "new")


class Conflict(Ranged, frozen=True):
    paths: Names
    winner: str


class StackFix(Ranged, frozen=True):
    libraries: Names


class Waiver(Ranged, frozen=True):
    rule: str
    subjects: Names
    reason: str

    def covers(self, rule: str, subject: str) -> bool:
        return rule == self.rule and matches_any(subject, self.subjects)


class Wanted(Table, frozen=True):
    libraries: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Keep(Wanted, frozen=True):
    rest: Literal["drop", "devel"] = "drop"  # the role of all that is not kept


class Slim(Table, frozen=True):
    gfx: tuple[str, ...] = ()
    prune_libraries: bool = False


class LoaderChoice(Table, frozen=True):
    export: tuple[str, ...] = ()
    private: tuple[str, ...] = ()


class Additions(Table, frozen=True):
    """Changes to a package's derived metadata. An item that starts with `!` is taken away."""


class ArchAdditions(Additions, frozen=True):
    depends: tuple[str, ...] = ()
    optdepends: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    backup: tuple[str, ...] = ()
    message: str = ""


class RpmAdditions(Additions, frozen=True):
    requires: tuple[str, ...] = ()
    recommends: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    obsoletes: tuple[str, ...] = ()
    config: tuple[str, ...] = ()


class Devel(Table, frozen=True):
    name: str = ""
    merge: bool = False
    separate: bool = False
    description: str = ""
    licences: tuple[str, ...] = ()
    arch: ArchAdditions = ArchAdditions()
    rpm: RpmAdditions = RpmAdditions()


class Claim(Ranged, frozen=True):
    """A `[[package]]` table: one package, or with `per` one for each GPU or family."""

    name: str
    paths: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    gfx: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    per: Literal["family", "gfx"] | None = None
    separate: bool = False
    description: str = ""
    licences: tuple[str, ...] = ()
    arch: ArchAdditions = ArchAdditions()
    rpm: RpmAdditions = RpmAdditions()

    UNFILLED = ("name", "description", "arch", "rpm")  # these wait until the GPU is known


class Follows(Table, frozen=True):
    """The hand-written package that users have, and that the recipe takes over."""

    version: str  # the last one, as in 1:7.2.0-3
    packages: Names  # the main one first


class Recipe(Table, frozen=True):
    name: str
    source: tuple[Source, ...] = ()
    schema: Literal[1] = 1
    maintainer: str = ""
    co_maintainers: tuple[str, ...] = ()
    contributors: tuple[str, ...] = ()
    description: str = DESCRIPTION
    homepage: str = "https://rocm.docs.amd.com"
    epoch: Annotated[int, Meta(ge=0)] = 0
    provides_in: Half = "runtime"
    accounted_scripts: tuple[str, ...] = ()
    symbol_versions: tuple[str, ...] = ()
    sonames: dict[str, str] = {}
    rule: tuple[RoleRule, ...] = ()
    move: tuple[Move, ...] = ()
    file: tuple[File, ...] = ()
    link: tuple[Link, ...] = ()
    conflict: tuple[Conflict, ...] = ()
    clear_exec_stack: tuple[StackFix, ...] = ()
    waiver: tuple[Waiver, ...] = ()
    loader: LoaderChoice = LoaderChoice()
    expect: Wanted = Wanted()
    keep: Keep | None = None
    slim: Slim = Slim()
    extends: str = ""
    formats: Annotated[tuple[PackageFormat, ...], Meta(min_length=1)] = ("arch", "rpm")
    licences: tuple[str, ...] = ()
    arch: ArchAdditions = ArchAdditions()
    rpm: RpmAdditions = RpmAdditions()
    devel: Devel = Devel()
    package: tuple[Claim, ...] = ()
    edit: tuple[TextEdit, ...] = ()
    follows: Follows | None = None
    prefix: str = ""  # empty for /opt/rocm
    add_to_path: tuple[str, ...] = ()  # directories of the prefix, after bin
    base: str = field(default="", name="_base")  # the text of the built-in recipe that it rests on
    written: "Recipe | None" = field(default=None, name="_written")  # before `at_release`

    @property
    def path(self) -> str:
        return f"recipes/{self.name}.toml"

    @property
    def stamped(self) -> "Recipe":
        """What the stamps in `out/` hold a digest of. Released ones lack what this leaves out."""
        recipe = self.written or self
        lists = {}
        for key in ("file", "link", "move", "package"):
            tables = [table for table in getattr(recipe, key) if not table.overridden]
            lists[key] = tuple(structs.replace(table, slashed=False) for table in tables)
        return structs.replace(recipe, **lists)

    def values_at(self, release: Release) -> dict[str, str]:
        values = name_values(self.name) | release_values(release)
        values["prefix"] = filled(self.prefix, values) or PREFIX
        return values

    def builds(self, package_format: PackageFormat) -> bool:
        return package_format in self.formats

    @property
    def maintainers(self) -> tuple[str, ...]:
        return (self.maintainer, *self.co_maintainers) if self.maintainer else ()

    @property
    def main_sources(self) -> tuple[Source, ...]:
        """The unnamed sources, which say what releases there are."""
        return tuple(source for source in self.source if not source.name)

    def source_for(self, release: Release, name: str = "") -> Source | None:
        for source in in_force(self.source, release):
            if source.name == name:
                return source
        return None

    def named_sources_for(self, release: Release) -> list[Source]:
        """The first source of each name whose range holds the release."""
        first: dict[str, Source] = {}
        for source in in_force(self.source, release):
            if source.name:
                first.setdefault(source.name, source)
        return list(first.values())

    def prefix_at(self, release: Release) -> str:
        return self.values_at(release)["prefix"]

    def waives(self, release: Release, rule: str, subject: str) -> bool:
        waivers = in_force(self.waiver, release)
        return any(waiver.covers(rule, subject) for waiver in waivers)


# The keys that are written with [[double brackets]].
LISTS: dict[str, type[Ranged]] = {
    "source": Source,
    "rule": RoleRule,
    "move": Move,
    "file": File,
    "link": Link,
    "conflict": Conflict,
    "clear_exec_stack": StackFix,
    "waiver": Waiver,
    "package": Claim,
    "edit": TextEdit,
}

R = TypeVar("R", bound=Ranged)


def in_force(tables: Iterable[R], release: Release) -> list[R]:
    return [table for table in tables if release.is_in(table.releases)]


def rule_id(typed: str) -> str:
    return typed.strip().lower().replace("_", "-")


def digest_of(table: object) -> str:
    """A digest of what tables mean, blind to comments, layout and keys left at their default."""
    encoded = msgspec.json.encode(table, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:16]
