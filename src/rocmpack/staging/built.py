"""Built packages, AMD's archives and trees, read into the facts of one installation."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs

from rocmpack.formats import tarball
from rocmpack.formats.archive import format_of, scan_archive
from rocmpack.formats.control import names_in
from rocmpack.formats.deb import open_deb
from rocmpack.formats.directory import read_directory
from rocmpack.formats.rpm.header import read_header
from rocmpack.formats.tarball import read_tar
from rocmpack.lint.contents import Contents, Origin
from rocmpack.lock.scan import Scan
from rocmpack.messages import DamagedError, RocmpackError
from rocmpack.plan.prefix import MODULEFILES, module_variables
from rocmpack.plan.unpack import Clash, moved
from rocmpack.system.building import with_path_replaced
from rocmpack.system.relations import Version, is_devel_name, related_name
from rocmpack.system.release import release_of_rpm
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.entry import Entry
from rocmpack.tree.paths import PREFIX, with_ancestors, within
from rocmpack.tree.tree import Tree, add_directories

_ROOT_NAMES = ("opt", "usr", "etc")
_SUFFIXES = (".rpm", ".deb", ".tgz", ".txz", ".tzst")


class Artifact(NamedTuple):
    origin: Origin
    entries: list[Entry]
    directory: Path | None = None  # of a tree, whose files are only hashed when they are compared
    mount: str = ""  # where a prefix or a bundle is taken to stand; empty for a root
    format: Literal["rpm", "deb", "tarball", "arch", "tree"] = "tree"


def is_package(path: Path) -> bool:
    suffixes = [suffix.lower() for suffix in path.suffixes]
    return ".tar" in suffixes[-2:] or path.suffix.lower() in _SUFFIXES


def is_bare_prefix(path: Path) -> bool:
    """A directory such as /opt/rocm, as opposed to a root with `opt` in it."""
    return (path / "lib").is_dir() and not (path / "opt").is_dir() and not (path / "usr").is_dir()


def read_artifact(path: Path) -> Artifact:
    if path.is_dir():
        return _read_tree(path)
    readers = {"rpm": _read_rpm, "deb": _read_deb, "tarball": _read_tar}
    try:
        return readers[format_of(path)](path)
    except DamagedError as error:
        raise error.of(str(path)) from error


def identity(artifact: Artifact, entry: Entry) -> tuple[str, str]:
    """Equal for two entries that can stand at one path without a clash."""
    if artifact.directory and entry.kind == "file":
        with open(f"{artifact.directory}{entry.path.removeprefix(artifact.mount)}", "rb") as file:
            return entry.kind, hashlib.file_digest(file, "sha256").hexdigest()
    return entry.kind, entry.digest or entry.target


def _read_tree(path: Path) -> Artifact:
    mount = _mount_of(path)
    directory = path.resolve()
    entries = _installed(read_directory(directory, mount))
    return Artifact(Origin(directory.name, "", ""), entries, directory, mount)


def _mount_of(directory: Path) -> str:
    if is_bare_prefix(directory):
        return PREFIX
    if any(rocm_library(path.name) for path in directory.iterdir()):
        return f"{PREFIX}/lib"  # an application's bundle, with the libraries beside their data
    if any((directory / name).is_dir() for name in _ROOT_NAMES):
        return ""
    raise _nothing_to_lint(directory)


def _read_rpm(path: Path) -> Artifact:
    scan = scan_archive(path, path.name)
    with path.open("rb") as file:
        header = read_header(file)
    weak = header.relations("recommend") + header.relations("suggest")
    origin = structs.replace(
        _origin(scan),
        conflicts=header.relations("conflict"),
        provides=header.relations("provide"),
        suggests=tuple(map(related_name, weak)),
    )
    return Artifact(origin, list(scan.entries), format="rpm")


def _read_deb(path: Path) -> Artifact:
    scan = scan_archive(path, path.name)
    with path.open("rb") as file, open_deb(file) as deb:
        origin = structs.replace(
            _origin(scan),
            conflicts=names_in(deb.fields.get("conflicts", "")),
            provides=names_in(deb.fields.get("provides", "")),
        )
    return Artifact(origin, list(scan.entries), format="deb")


def _origin(scan: Scan) -> Origin:
    return Origin(scan.name, scan.version, scan.build, scan.requires)


def _read_tar(path: Path) -> Artifact:
    """An Arch package, a tarball of a prefix, or a layer of an image."""
    entries, info = read_tar(path)
    if info:
        return Artifact(_arch_origin(info, path), _installed(entries), format="arch")
    origin = Origin(path.name, "", "")
    if tarball.is_root_tree(entries):
        return Artifact(origin, _installed(entries))
    enclosing = tarball.enclosing_directory(entries)
    if not tarball.is_prefix(entries, enclosing):
        raise _nothing_to_lint(path)
    mounted = list(tarball.under_prefix(entries, enclosing))
    return Artifact(origin, mounted, mount=PREFIX, format="tarball")


def _arch_origin(info: dict[str, list[str]], path: Path) -> Origin:
    version = Version.parse(info.get("pkgver", [""])[0])
    return Origin(
        name=info.get("pkgname", [path.name])[0],
        version=version.version,
        build=version.release,
        pkgbase=info.get("pkgbase", [""])[0],
        requires=tuple(info.get("depend", ())),
        conflicts=tuple(info.get("conflict", ())),
        provides=tuple(info.get("provides", ())),
        suggests=tuple(map(related_name, info.get("optdepend", ()))),
    )


def _installed(entries: Iterable[Entry]) -> list[Entry]:
    """Without .PKGINFO and its kin."""
    return [entry for entry in entries if not entry.path.startswith("/.")]


def _nothing_to_lint(path: Path) -> RocmpackError:
    hint = "give a tree with opt/ or usr/ in it, a ROCm prefix, or a packaging repository"
    return RocmpackError(f"{path} holds nothing to lint", hint)


Holders = list[tuple[Artifact, Entry]]


def as_one(artifacts: Sequence[Artifact]) -> Contents:
    artifacts = sorted(artifacts, key=lambda artifact: is_devel_name(artifact.origin.name))
    holders: dict[str, Holders] = defaultdict(list)
    for artifact in artifacts:
        for entry in artifact.entries:
            holders[entry.path].append((artifact, entry))
    entries = {path: holding[0][1] for path, holding in holders.items()}
    add_directories(entries, list(entries))

    contested = {path: holding for path, holding in holders.items() if len(holding) > 1}
    different = {path for path, holding in contested.items() if _differ(holding)}
    amds = list(filter(_is_amds, artifacts))
    built = [
        artifact for artifact in artifacts if artifact.origin.version and not _is_amds(artifact)
    ]
    # Only where every file is in a package is it known what each package brings.
    are_packages = len(built) == len(artifacts)
    contents = Contents(
        tree=Tree(entries),
        devel=_only_in_devel(artifacts),
        clashes=[_clash(path, contested[path]) for path in sorted(different)],
        shared=list(_shared(contested, different)) if are_packages else [],
        rpms=[artifact.origin for artifact in amds],
        packages=[artifact.origin for artifact in built],
        owners=_owners(artifacts) if are_packages else {},
        format=amds[0].format if amds else "",
    )
    prefixes = {prefix for prefix in map(_stated_prefix, modulefiles(contents.tree)) if prefix}
    return _as_planned(contents, prefixes.pop()) if len(prefixes) == 1 else contents


def modulefiles(tree: Tree) -> list[Entry]:
    return [
        entry for path, entry in tree.entries.items() if entry.text and within(path, MODULEFILES)
    ]


def _stated_prefix(modulefile: Entry) -> str:
    return module_variables(modulefile.text).get("ROCM_PATH", "")


def _as_planned(contents: Contents, prefix: str) -> Contents:
    """Packages with a prefix of their own are judged under /opt/rocm, as their plan is."""

    def planned(path: str) -> str:
        return moved(path, [(prefix, PREFIX)])

    entries = {}
    for entry in contents.tree.entries.values():
        if entry.mentions:
            entry = with_path_replaced(entry, prefix, PREFIX)
        path = planned(entry.path)
        text = entry.text if path == entry.path else entry.text.replace(prefix, PREFIX)
        entries[path] = structs.replace(entry, path=path, target=planned(entry.target), text=text)
    add_directories(entries, [PREFIX])
    return structs.replace(
        contents,
        tree=Tree(entries),
        devel=set(map(planned, contents.devel)),
        owners={planned(path): owner for path, owner in contents.owners.items()},
        recipe=structs.replace(contents.recipe, prefix=prefix),
    )


def _is_amds(artifact: Artifact) -> bool:
    origin = artifact.origin
    return artifact.format != "arch" and release_of_rpm(origin.name, origin.version) is not None


def _differ(holding: Holders) -> bool:
    return len({identity(artifact, entry) for artifact, entry in holding}) > 1


def _clash(path: str, holding: Holders) -> Clash:
    return Clash(path, tuple(artifact.origin.name for artifact, _ in holding))


def _shared(contested: dict[str, Holders], different: set[str]) -> Iterator[Clash]:
    for path in sorted(contested.keys() - different):
        artifacts = [artifact for artifact, entry in contested[path] if entry.kind != "dir"]
        if any(_install_together(*pair) for pair in combinations(artifacts, 2)):
            yield _clash(path, contested[path])


def _install_together(first: Artifact, second: Artifact) -> bool:
    """Not if they are two builds of one package, or are declared to be alternatives."""
    names = {first.origin.name, second.origin.name}
    conflicts = map(related_name, (*first.origin.conflicts, *second.origin.conflicts))
    return first.format == second.format and len(names) == 2 and names.isdisjoint(conflicts)


def _owners(artifacts: Sequence[Artifact]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for artifact in reversed(artifacts):
        owners |= dict.fromkeys(_paths_of([artifact]), artifact.origin.name)
    return owners


def _only_in_devel(artifacts: Sequence[Artifact]) -> set[str]:
    """With no runtime package to compare it with, a devel package is judged as a whole."""
    devel = [artifact for artifact in artifacts if is_devel_name(artifact.origin.name)]
    others = [artifact for artifact in artifacts if not is_devel_name(artifact.origin.name)]
    return _paths_of(devel) - _paths_of(others) if others else set()


def _paths_of(artifacts: Sequence[Artifact]) -> set[str]:
    paths: set[str] = set()
    for artifact in artifacts:
        paths.update(entry.path for entry in artifact.entries)
    return with_ancestors(paths)
