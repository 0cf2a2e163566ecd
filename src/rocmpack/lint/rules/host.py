"""Content rules: does it fit into the host, and leave it unharmed?"""

from collections import defaultdict
from collections.abc import Iterator

from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.messages import some
from rocmpack.plan.host import ICD, SYSTEM_GPU_IDS, driver_among, shadowing
from rocmpack.plan.planner import Plan
from rocmpack.system.distros import distros
from rocmpack.system.loader import Loader
from rocmpack.system.relations import SHARED_NAMES, related_name
from rocmpack.system.rocm import AMD_GPU_IDS, VENDORS, is_rocms_own, rocm_library
from rocmpack.tree.entry import library_stem
from rocmpack.tree.paths import BUILD_IDS, PREFIX, basename, parent, shown


@rule("shadowed-library", "error", "contents")
def shadowed_library(contents: Contents) -> Problems:
    """A bundled copy of a system library is on the loader's path.

    There it wins over the distro's for every program. This has stopped compositors, compilers and
    other vendors' OpenCL from starting.
    """
    directories = defaultdict(list)
    for path, soname in shadowing(contents.library_names, contents.exported).items():
        directories[soname].append(parent(path))
    for soname, holding in directories.items():
        hint = "drop it and depend on the distro's, or keep its directory off the loader's path"
        yield Problem(soname, f"{soname} in {paths(holding)} shadows the system's", hint)


@rule("no-loader-entry", "error", "contents")
def no_loader_entry(contents: Contents) -> Problems:
    """Public libraries are in a directory that /etc/ld.so.conf.d does not list.

    Programs link, and then do not start.
    """
    if contents.recipe.prefix:  # its modulefile has them
        return
    exported = contents.exported
    reached = {basename(path) for path, _ in contents.library_names if parent(path) in exported}
    for directory, names in sorted(contents.public.items()):
        if missed := sorted(names - reached):
            reached |= names
            message = f"the loader does not search {shown(directory)}, which has {paths(missed)}"
            hint = f"list {directory} in a file in /etc/ld.so.conf.d"
            yield Problem(shown(directory), message, hint)


@rule("dead-loader-entry", "warning", "contents")
def dead_loader_entry(contents: Contents) -> Problems:
    """A loader entry names a directory that is missing or has no library.

    Often the /opt/rocm link is missing.
    """
    holding = {parent(path) for path, _ in contents.library_names}
    for directory, file in contents.loader_entries.items():
        if directory.startswith("/opt/") and contents.tree.route(directory).end not in holding:
            message = f"{file} lists {directory}, which has no library"
            yield Problem(directory, message, "correct or remove that line")


@rule("unresolved-icd", "error", "contents")
def unresolved_icd(contents: Contents) -> Problems:
    """An OpenCL ICD file names a library that the loader cannot find, so there is no platform."""
    loader = Loader(contents.tree, contents.exported, library_path=contents.library_path)
    for path, name in contents.icds.items():
        if not name or not loader.find(name):
            message = f"{path} names {shown(name) or 'nothing'}, which does not resolve"
            yield Problem(path, message, "give the library's full path")


@rule("missing-icd", "error", "contents")
def missing_icd(contents: Contents) -> Problems:
    """AMD's OpenCL library is there, but no ICD file names it.

    AMD writes that file from an install script.
    """
    driver = driver_among(contents.library_names)
    is_named = any("libamdocl" in name for name in contents.icds.values())
    if driver and not is_named and not contents.recipe.prefix:
        message = f"no file in {VENDORS} names {shown(driver)}"
        yield Problem(basename(driver), message, f"write {driver} into {ICD}")


@rule("duplicate-icd", "warning", "contents")
def duplicate_icd(contents: Contents) -> Problems:
    """Two OpenCL ICD files name the same driver, so applications see each GPU twice.

    AMD's install script writes one whose name has the release in it.
    """
    first_files: dict[str, str] = {}
    for path, name in contents.icds.items():
        # One that does not resolve adds no platform. A PKGBUILD's text has no library to find.
        if not name or (contents.binaries and not contents.loader.find(name)):
            continue
        driver = library_stem(basename(name)) or name
        first = first_files.setdefault(driver, path)
        if first != path:
            message = f"{path} names {shown(name)}, as {basename(first)} does already"
            yield Problem(path, message, "remove one of the two; keep the one that a package owns")


@rule("missing-gpu-ids", "warning", "contents")
def missing_gpu_ids(contents: Contents) -> Problems:
    """A binary reads the table of GPU names where AMD's driver keeps it, and nothing is there."""
    readers = [entry.path for entry, elf in contents.binaries if AMD_GPU_IDS in elf.opens]
    if readers and not contents.tree.get(AMD_GPU_IDS) and not contents.recipe.prefix:
        message = f"{AMD_GPU_IDS} is read by {paths(readers)}"
        yield Problem(AMD_GPU_IDS, message, f"link it to {SYSTEM_GPU_IDS}")


@rule("prefix-is-link", "warning", "contents")
def prefix_is_link(contents: Contents) -> Problems:
    """/opt/rocm is a link.

    Arch's own packages have a directory there, and neither can be installed over the other.
    """
    if PREFIX in contents.links:
        hint = f"move the files to {PREFIX}, and link the versioned name to it"
        yield Problem(PREFIX, f"{PREFIX} is a link", hint)


@rule("beneath-system-link", "error", "recipe")
def beneath_system_link(plan: Plan) -> Problems:
    """The recipe puts a file in /bin, /lib, /usr/lib64 or their like.

    On Arch these are links of the package filesystem, so pacman refuses to install it.
    """
    for link, real in distros().arch_links.items() if plan.recipe.builds("arch") else ():
        if link in plan.placements:
            message = f"the packages have a directory {link}, which on Arch is a link"
            yield Problem(link, message, f"write {real} for it in {plan.recipe.path}")


@rule("build-id-links", "warning", "contents")
def build_id_links(contents: Contents) -> Problems:
    """Links in /usr/lib/.build-id point into ROCm.

    They clash with any other package of the same binaries.
    """
    links = [contents.tree.entries[path] for path in contents.links if path.startswith(BUILD_IDS)]
    if any(PREFIX in link.target for link in links):
        hint = "leave it out; in a spec, set _build_id_links to none"
        yield Problem(BUILD_IDS, f"{BUILD_IDS} has links into ROCm", hint)


@rule("broad-conflict", "warning", "contents")
def broad_conflict(contents: Contents) -> Problems:
    """A package conflicts with a name that all OpenCL vendors share.

    No other vendor's driver can then be installed.
    """
    for package in contents.packages:
        for name in sorted(set(map(related_name, package.conflicts)).intersection(SHARED_NAMES)):
            hint = "conflict only with packages that have the same files"
            yield Problem(name, f"{package.name} conflicts with {name}", hint)


@rule("unknown-library", "warning", "contents")
def unknown_library(contents: Contents) -> Problems:
    """A recipe puts a library on the loader's path, beside ROCm's, that is not known to be ROCm's.

    If AMD has bundled a copy of a system library, it wins over the distro's for every program.
    Without a recipe that could waive it, such a library is named as not checked.
    """
    hint = "if a distro has it, drop it and name its package under [sonames]; if not, waive this"
    for directory, sonames in sorted(contents.public.items()):
        if _is_judged(contents, sonames):
            for soname in _unknown(sonames):
                message = f"{soname} in {shown(directory)} is not known to be ROCm's"
                yield Problem(soname, message, hint)


@blind_spot("contents")
def unknown_without_a_recipe(contents: Contents) -> Iterator[str]:
    unknown = []
    for directory, sonames in sorted(contents.public.items()):
        if directory.startswith(contents.home or PREFIX) and not _is_judged(contents, sonames):
            unknown += _unknown(sonames)
    if unknown:
        yield f"whether these shadow a library of the system's: {some(unknown, 8)}"


def _is_judged(contents: Contents, sonames: set[str]) -> bool:
    return bool(contents.recipe.source) and any(map(rocm_library, sonames))


def _unknown(sonames: set[str]) -> list[str]:
    return sorted(name for name in sonames if not is_rocms_own(name))
