"""Content rules: does it all come from one release?"""

from collections import defaultdict
from collections.abc import Iterator

from rocmpack.lint.contents import Contents
from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lock.pins import Lock, Pin
from rocmpack.messages import some
from rocmpack.system.release import Release, coded_release, read_release, release_of_rpm
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import basename, shown

Groups = dict[str, list[str]]  # what there is of each release, build or distro

# From here on, the number in a library's file name may be that of an earlier release.
_CODES_END = Release(7, 9)
_VERSION_FILE = ".info/version"


@rule("mixed-releases", "error", "contents")
def mixed_releases(contents: Contents) -> Problems:
    """The parts come from several ROCm releases, builds or distros.

    ROCm's libraries only work with their own.
    """
    builds, distros = _builds_and_distros(contents)
    mixtures = {
        "releases": _releases(contents),
        "builds": builds,
        "distros": distros,
        "prefixes": {prefix: ["binaries"] for prefix in contents.prefixes},
    }
    for subject, groups in mixtures.items():
        if len(groups) > 1:
            details = [f"{key}: {some(names)}" for key, names in sorted(groups.items())]
            message = "\n".join([f"several {subject} are mixed", *details])
            hint = "take all parts from one release; AMD's repository may be mid-update"
            yield Problem(subject, message, hint)
            return  # the other mixtures follow from this one


def _releases(contents: Contents) -> Groups:
    releases: Groups = defaultdict(list)
    for name, release in _stated_releases(contents):
        if release:
            releases[str(release)].append(name)
    if contents.release and releases:
        releases.setdefault(str(contents.release), ["the release asked for"])
    return releases


def _stated_releases(contents: Contents) -> Iterator[tuple[str, Release | None]]:
    """What the archives say of themselves, or without archives what the files say."""
    if contents.lock:
        for pin in contents.lock.pins.archives:
            yield pin.name, _release_of_pin(pin, contents.lock)
    elif contents.rpms:
        for archive in contents.rpms:
            yield archive.name, release_of_rpm(archive.name, archive.version)
    else:
        yield from _releases_of_files(contents)


def _releases_of_files(contents: Contents) -> Iterator[tuple[str, Release | None]]:
    for entry, _ in contents.binaries:
        coded = coded_release(basename(entry.path))
        if coded and coded < _CODES_END:
            yield shown(entry.path), coded
    for entry in contents.settings:
        if entry.path.endswith(f"/{_VERSION_FILE}"):
            yield shown(entry.path), _release_in(entry)


def _release_of_pin(pin: Pin, lock: Lock) -> Release | None:
    source = lock.pins.source_of(pin.name)
    if source.name:  # an add-on's version is its own, and its links show whether it fits
        return coded_release(pin.version)
    if not source.is_bare_tree:
        return release_of_rpm(pin.name, pin.version)
    # A tarball's version is only what its name says.
    stated = (entry for entry in lock.inventories[pin.name] if entry.path == _VERSION_FILE)
    return next(map(_release_in, stated), None)


def _release_in(version_file: Entry) -> Release | None:
    return read_release(version_file.text.partition("-")[0])


def _builds_and_distros(contents: Contents) -> tuple[Groups, Groups]:
    builds: Groups = defaultdict(list)
    distros: Groups = defaultdict(list)
    for archive in contents.rpms:
        is_add_on = contents.lock and contents.lock.pins.source_of(archive.name).name
        if is_add_on or not release_of_rpm(archive.name, archive.version):
            continue
        build, _, ubuntu = archive.build.partition("~")  # 82~22.04
        parts = build.split(".")  # 82.el9, sles154.82, or just 82
        numbers = [part for part in parts if part.isdigit()]
        words = [part for part in parts if not part.isdigit()]
        builds[".".join(numbers)].append(archive.name)
        distro = ubuntu or ".".join(words)
        if distro:
            distros[distro].append(archive.name)
    return builds, distros
