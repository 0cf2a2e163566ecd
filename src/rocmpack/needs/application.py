"""What an application needs from ROCm: ELF facts, strings and scripts, then its profile."""

import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from rocmpack.formats import python
from rocmpack.formats.directory import Progress
from rocmpack.messages import RocmpackError
from rocmpack.needs import lists
from rocmpack.needs.files import OWN_LINKER, AppBinary, Files, bundled_names, is_wheel
from rocmpack.needs.profiles import has_profile, matching_profiles, profiles
from rocmpack.needs.scripts import Script
from rocmpack.recipe.schema import Wanted
from rocmpack.system.rocm import hip_major, hip_soname, is_rocm_name, rocm_library, rocm_major
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import basename
from rocmpack.tree.patterns import matches_any

# What it "tries", it can do without: one of several majors, or the library for one feature.
NeedKind = Literal["links", "opens", "tries", "data"]
_OPENCL_LOADER = "libOpenCL"
_OPENCL_DRIVER = "libamdocl64.so"

_BITCODE = "amdgcn/bitcode"
_GPU_CODE = (".hip", ".hsaco", ".co", ".kpack")
_ARCHIVES = (".zip", ".jar", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".deb", ".rpm")
_LISTS = ("requirements*.txt", "uv.lock", "Pipfile.lock", "pyproject.toml", "environment.y*ml")

_NUMBER = re.compile(r"\d+(?:[._-]\d+)*")
_RELEASE_TAG = re.compile(r"(?:rocm|hip)[-_]?v?(\d+(?:[._-]\d+)*)", re.IGNORECASE)


class Need(NamedTuple):
    kind: NeedKind
    name: str
    evidence: tuple[str, ...]


class Application(Struct, frozen=True):
    name: str
    needs: list[Need]
    major: int | None  # of ROCm, if it was built for just one
    profiles: list[str]
    unexplained: Sequence[str]  # what says ROCm, and not which of its libraries
    unread: Sequence[str]  # what it has or draws in, and was not understood
    from_profiles_only: bool = False
    binaries: Sequence[AppBinary] = ()
    scripts: Sequence[Script] = ()
    backends: Sequence[tuple[AppBinary, ...]] = ()  # it loads one of each group
    files: Sequence[str] = ()  # its other files
    directory: Path | None = None  # that those paths start from; of a wheel, the wheel itself
    site: Path | None = None  # its site-packages, if it is a Python environment

    def named(self, *kinds: NeedKind) -> list[str]:
        return sorted({need.name for need in self.needs if need.kind in kinds})

    @property
    def needs_rocm(self) -> bool | None:
        """None if that is not known."""
        if self.needs or self.unexplained or any(binary.rocm_links for binary in self.binaries):
            return True
        return None if self.unread or self.from_profiles_only else False

    @property
    def verdict(self) -> str:
        if self.needs:
            return self._built_for()
        if self.unexplained:
            return "needs ROCm; which of its libraries is not known"
        if self.needs_rocm:
            return "needs ROCm, and brings its own"
        if self.unread:
            return "whether it needs ROCm is not known"
        if self.from_profiles_only:
            return "none of its packages is known to need ROCm"
        return "no need of ROCm was found"

    def _built_for(self) -> str:
        major = self.major
        if major and hip_major(major) != major:
            return f"built for ROCm {major}, whose HIP is {hip_soname(major)}"
        if major:
            return f"built for ROCm {major}"
        if self.majors:
            listed = " and ".join(map(str, self.majors))
            return f"has backends for ROCm {listed}"
        return "its ROCm major is unknown"

    @property
    def majors(self) -> list[int]:
        """Each major of ROCm that it can run on, as far as that is known."""
        if self.major:
            return [self.major]
        linked = {linked_major(binary) for group in self.backends for binary in group}
        return sorted(filter(None, linked))

    @property
    def has_launcher(self) -> bool:
        """Whether some part of it may set LD_LIBRARY_PATH for the others."""
        in_a_binary = any("LD_LIBRARY_PATH" in binary.strings for binary in self.binaries)
        return in_a_binary or any(script.sets_library_path for script in self.scripts)

    @property
    def prefixes(self) -> list[str]:
        """Where it looks for ROCm unless ROCM_PATH is set. A RUNPATH is not such a place."""
        strings = {text for binary in self.binaries for text in binary.strings}
        return sorted(text for text in strings if text.startswith("/opt/rocm-"))


def read_application(
    path: Path, *, is_quick: bool = False, progress: Progress | None = None
) -> Application:
    """`is_quick` passes over the packages of an environment that show no sign of ROCm."""
    if path.suffix.lower() in lists.SUFFIXES and not path.is_dir():
        return _from_list(path)
    return _from_files(path, Files(path, has_profile if is_quick else None, progress))


def wanted_by(applications: Sequence[Application]) -> Wanted:
    """What to keep for them."""
    for application in applications:
        if application.unexplained and not application.needs:
            message = f"{application.name}: {application.verdict}"
            raise RocmpackError(message, "give its wheels or its venv")
    libraries = _named(applications, "links", "opens", "tries")
    if not libraries:
        verdicts = [f"{application.name}: {application.verdict}" for application in applications]
        raise RocmpackError("; ".join(verdicts), "check with rocmpack needs, or leave out --for")
    bare_names = set(map(_bare, libraries))
    data = _named(applications, "data")
    paths = {_BITCODE if path.startswith(_BITCODE) else path for path in data}
    return Wanted(tuple(sorted(bare_names)), tuple(sorted(paths)))


def expected_by(applications: Sequence[Application]) -> Wanted:
    """What they cannot do without."""
    return Wanted(_named(applications, "links", "opens"), _named(applications, "data"))


def _named(applications: Sequence[Application], *kinds: NeedKind) -> tuple[str, ...]:
    names = {name for application in applications for name in application.named(*kinds)}
    return tuple(sorted(names))


def _from_list(path: Path) -> Application:
    listing = lists.Listing(path)
    packages = set(listing.packages)
    matched = matching_profiles(packages, files=())
    major = _built_for([], packages)
    clues: list[Need] = []
    for name in matched:
        clues += _bare_clues_from_profile(name, major)
    unexplained = []
    for line, package in listing.of_rocm.items():
        if not matching_profiles([package], files=()):
            unexplained.append(line)
    return Application(
        name=path.name,
        needs=_needs_from(clues, bundled=()),
        major=major,
        profiles=matched,
        unexplained=unexplained,
        unread=listing.unread,
        from_profiles_only=True,
    )


def _from_files(path: Path, files: Files) -> Application:
    binaries = files.binaries
    packages = _packages_of(path, files)
    backends = backend_groups(binaries)

    clues = [*_clues_in_binaries(binaries, backends), *_clues_in_scripts(files.scripts)]
    matched = matching_profiles(packages, _telling_names(binaries, clues))
    major = _built_for(clues, packages) if clues or matched else None
    optional = {stem for name in matched for stem in profiles()[name].may_open}
    for place, clue in enumerate(clues):
        if clue.kind == "opens" and library_stem(clue.name) in optional:
            clues[place] = clue._replace(kind="tries")
    for name in matched:
        clues += _clues_from_profile(name, major)

    signs = list(filter(python.says_rocm, [*packages, *files.requirements]))
    signs += (file for file in files.others if file.endswith(_GPU_CODE))
    return Application(
        name=path.resolve().name if path.is_dir() else path.name,
        needs=_needs_from(clues, bundled_names(binaries)),
        major=major,
        profiles=matched,
        unexplained=[] if clues else signs,
        unread=files.unread + list(filter(_may_hide_needs, files.others)),
        binaries=binaries,
        scripts=files.scripts,
        backends=backends,
        files=files.others,
        directory=path.resolve() if is_wheel(path) else files.top,
        site=files.site,
    )


def _may_hide_needs(file: str) -> bool:
    is_list = "/" not in file and matches_any(file, _LISTS)
    return is_list or file.endswith(_ARCHIVES)


def _packages_of(path: Path, files: Files) -> list[str]:
    versions = python.installed(files.site or path) if path.is_dir() else {}
    packages = [lists.as_package(name, version) for name, version in versions.items()]
    return list(filter(None, [lists.wheel_package(path.name), *packages]))


def _clues_in_scripts(scripts: Iterable[Script]) -> Iterator[Need]:
    for script in scripts:
        evidence = (f"named in {basename(script.path)}",)
        yield from (Need("opens", name, evidence) for name in script.opens)
        yield from (Need("tries", name, evidence) for name in script.may_open)


def _clues_in_binaries(
    binaries: list[AppBinary], backends: Sequence[tuple[AppBinary, ...]]
) -> Iterator[Need]:
    shared_by_group = {}
    for group in backends:
        links = [set(binary.rocm_links) for binary in group]
        for binary in group:
            shared_by_group[binary.path] = set.intersection(*links)
    for binary in binaries:
        file = basename(binary.path)
        certain = shared_by_group.get(binary.path, binary.rocm_links)
        evidence = (f"NEEDED in {file}",)
        for name in binary.rocm_links:
            yield Need("links" if name in certain else "tries", name, evidence)
        # What a bundled ROCm library opens is optional, or its packager has seen to it.
        if len(binaries) == 1 or not rocm_library(file):
            yield from _clues_in_strings(binary)


def _clues_in_strings(binary: AppBinary) -> Iterator[Need]:
    file = basename(binary.path)
    evidence = (f"a string in {file}",)
    for name in binary.elf.opens:
        if library_stem(name) == _OPENCL_LOADER:
            yield Need("tries", _OPENCL_DRIVER, (f"the string {name} in {file}",))
        elif is_rocm_name(name):
            is_sure = name == _bare(name) and rocm_library(name)
            yield Need("opens" if is_sure else "tries", name, evidence)
    if "ld.lld" in binary.strings and OWN_LINKER not in binary.strings:
        yield Need("data", "llvm/bin/ld.lld", evidence)
    if "opencl.bc" in binary.strings:
        yield Need("data", "amdgcn/bitcode/opencl.bc", evidence)


def _telling_names(binaries: list[AppBinary], clues: list[Need]) -> set[str]:
    """A build for the CPU has the same file names, so those count only beside a sign of ROCm."""
    names = set()
    if any(clue.name != _OPENCL_DRIVER for clue in clues):
        names = {name for name in bundled_names(binaries) if library_stem(name) != _OPENCL_LOADER}
    for binary in binaries:
        names.update(name for name in binary.elf.needed if name.startswith(_OPENCL_LOADER))
    return names


def _clues_from_profile(name: str, major: int | None) -> Iterator[Need]:
    profile = profiles()[name]
    evidence = (f"the {name} profile",)
    for stem in profile.opens:
        yield Need("opens", f"{stem}.so", evidence)
    if major:
        for soname in profile.opens_on_hip.get(str(hip_major(major)), ()):
            yield Need("opens", soname, evidence)
    for stem in profile.may_open:
        yield Need("tries", f"{stem}.so", evidence)
    for path in profile.data:
        yield Need("data", path, evidence)


def _bare_clues_from_profile(name: str, major: int | None) -> Iterator[Need]:
    """With no binary to tell the sonames, every library goes by its bare name."""
    evidence = (f"the {name} profile",)
    for stem in profiles()[name].links:
        yield Need("links", f"{stem}.so", evidence)
    for clue in _clues_from_profile(name, major):
        yield clue if clue.kind == "data" else clue._replace(name=_bare(clue.name))


def _bare(library: str) -> str:
    return library_stem(library) + ".so"


def _needs_from(clues: list[Need], bundled: Collection[str]) -> list[Need]:
    """One need for each name. A library that it cannot do without is not also one that it tries."""
    certain = {clue.name for clue in clues if clue.kind != "tries"}
    certain |= set(map(_bare, certain))
    evidence: dict[tuple[NeedKind, str], list[str]] = defaultdict(list)
    for kind, name, seen in clues:
        is_covered = kind == "tries" and name in certain
        if name not in bundled and not is_covered:
            evidence[kind, name] += seen
    return [Need(*key, tuple(evidence[key])) for key in sorted(evidence)]


def _built_for(clues: list[Need], packages: Collection[str]) -> int | None:
    """Sonames tell the major of HIP. Only a package's name tells ROCm 10 from 7."""
    linked = {clue.name for clue in clues if clue.kind == "links"}
    stated = _most_common(map(lists.major_in, packages))
    majors = set(map(rocm_major, linked)) - {None}
    if not majors or (stated and hip_major(stated) in majors):
        return stated
    return _most_common(map(rocm_major, linked))


def _most_common(majors: Iterable[int | None]) -> int | None:
    known = sorted(filter(None, majors))
    return statistics.mode(known) if known else None


def backend_groups(binaries: Iterable[AppBinary]) -> list[tuple[AppBinary, ...]]:
    """Their paths differ only in numbers, which are either ROCm's or go with other majors of it."""
    alike = defaultdict(list)
    for binary in binaries:
        if binary.rocm_links and not binary.elf.program:
            alike[_NUMBER.sub("", binary.path)].append(binary)
    groups = []
    for group in alike.values():
        tags = set(map(release_tag, group))
        majors = set(map(linked_major, group)) - {None}
        if len(tags) > 1 or len(majors) > 1:
            groups.append(tuple(group))
    return groups


def release_tag(binary: AppBinary) -> str:
    """`64` for `libfoo_rocm64.so` and for `rocm-6.4/libfoo.so`."""
    tags = _RELEASE_TAG.findall(binary.path)
    return re.sub(r"\D", "", "".join(tags))


def linked_major(binary: AppBinary) -> int | None:
    """The major of ROCm that the sonames that it links belong to, if they tell."""
    majors = filter(None, map(rocm_major, binary.rocm_links))
    return max(majors, default=None)
