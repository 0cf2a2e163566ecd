"""Content rules: will it load?"""

from collections import defaultdict
from collections.abc import Iterator

from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Problem, Problems, blind_spot, rule
from rocmpack.plan.depends import UNRESOLVED_SONAME
from rocmpack.system.distros import distros, is_provided, system_interpreter, system_libraries
from rocmpack.system.loader import SYSTEM_DIRECTORIES, Loader
from rocmpack.system.outside import for_opened, is_optional_link
from rocmpack.system.process import Lookup, Process
from rocmpack.system.relations import related_name
from rocmpack.system.release import version_order
from rocmpack.system.rocm import is_rocm_name, rocm_library
from rocmpack.tree.entry import library_stem, soname_of
from rocmpack.tree.paths import ancestors, basename, parent, shown, within

_OWN_PLACES = ("$ORIGIN", "${ORIGIN}", "/opt/rocm", "/opt/amdgpu")
_SYSTEM_PLACES = (*SYSTEM_DIRECTORIES, "/usr/local/lib")


@rule(UNRESOLVED_SONAME, "error", "contents")
def unresolved_soname(contents: Contents) -> Problems:
    """A binary links a library that the loader does not find in the packages or in both distros.

    The whole soname counts: another major of the same library is no substitute, and neither is a
    copy in a directory that the loader does not search. A waived soname stays out of the packages'
    dependencies.
    """
    needers = defaultdict(list)
    for process, miss in _misses(contents):
        if not relies_on_caller(contents.loader, process, miss):
            needers[miss.name].append(miss.requester.path)
    hint = (
        f"add the {contents.format or 'archive'} that has it, skip what needs it, "
        "name its package under [sonames], or waive this"
    )
    for name, needing in needers.items():
        message = f"{name} is needed by {paths(sorted(needing))}"
        if hidden := hiding_places(contents, name):
            cause = f"It is in {paths(hidden)}, where the loader does not look"
            remedy = "list that directory under [loader] export, skip what needs it, or waive this"
            yield Problem(name, f"{message}\n{cause}", remedy)
        else:
            yield Problem(name, f"{message}\n{_nearest_offer(contents, name)}", hint)


@rule("distros-copy", "warning", "contents")
def distros_copy(contents: Contents) -> Problems:
    """A binary links a library that the packages have in private, and gets the distro's instead.

    Its search path has no directory where AMD's copy would not shadow the system's.
    """
    hint = "waive this if the distro's copy works for it, or leave out what links it"
    if not contents.release:
        return
    # An alias, such as LLVM's libgomp.so.1, is another library and no copy.
    held = {elf.soname: entry.path for entry, elf in contents.binaries}
    for name, needing in contents.uses.unmet("linked").items():
        if name in held and is_provided(name, contents.recipe.sonames):
            message = f"{paths(needing)} gets the distro's {name}, and not {shown(held[name])}"
            yield Problem(name, message, hint)


@rule("inherited-rpath", "warning", "contents")
def inherited_rpath(contents: Contents) -> Problems:
    """A public library has no search path, and loads only through a binary that has an RPATH.

    ROCm's own use of it works. An application that links or opens it first fails.
    """
    wanting = defaultdict(list)
    for process, miss in _misses(contents):
        if process.first and relies_on_caller(contents.loader, process, miss):
            wanting[process.first].append(miss.name)
    for library, names in wanting.items():
        message = f"{shown(library.path)} finds {paths(names)} only if another binary brings it in"
        yield Problem(soname_of(library), message, "waive this if no application uses it directly")


def _misses(contents: Contents) -> Iterator[tuple[Process, Lookup]]:
    """What the loader does not find and no distro makes up for, by each way into the tree."""
    for process in contents.loader.processes:
        for miss in process.misses:
            is_distros = is_provided(miss.name, contents.recipe.sonames)
            if not is_distros and not is_optional_link(miss.requester.path, miss.name):
                yield process, miss


def relies_on_caller(loader: Loader, process: Process, miss: Lookup) -> bool:
    """Whether a library with no search path misses a name only because it was loaded first."""
    if process.first is None or (miss.requester.elf and miss.requester.elf.runpath):
        return False
    callers = loader.processes_with(process.first)
    return any(caller.find(miss.name, miss.requester) for caller in callers)


def hiding_places(contents: Contents, name: str) -> list[str]:
    """The directories that have a library of this name."""
    return [parent(path) for path, _ in contents.library_names if basename(path) == name]


def _nearest_offer(contents: Contents, name: str) -> str:
    system = system_libraries()
    stem = library_stem(name)
    sonames = set()
    for path, library in contents.library_names:
        if stem and library_stem(basename(path)) == stem:
            sonames.add(soname_of(library))
    if others := sorted(sonames):
        if name in others:
            return "A library has that soname, and no link or file has it as its name"
        return f"The packages have {', '.join(others)}, and not this major"
    if name in system and (system[name].arch or system[name].fedora):
        lacking = "Fedora" if system[name].arch else "Arch"
        return f"{lacking} has no package with it"
    for other, provider in system.items():
        if provider.arch and library_stem(other) == stem:
            return f"Arch has {other} ({provider.arch}), and no package with this major"
    known = rocm_library(name)
    return f"AMD ships it in {known.rpm}" if known else "No package is known to have it"


@blind_spot("contents")
def search_paths(contents: Contents) -> Iterator[str]:
    if any(elf.is_partly_known for _, elf in contents.binaries):
        yield (
            "whether private libraries find each other, as this lock does not tell RPATH from "
            "RUNPATH; the next bump adds that"
        )


@rule("unresolved-interpreter", "error", "contents")
def unresolved_interpreter(contents: Contents) -> Problems:
    """A program starts with an interpreter that neither the packages nor the distros have."""
    for name, starting in contents.uses.unmet("interpreter").items():
        if not system_interpreter(name):
            message = f"{shown(name)} is the interpreter of {paths(starting)}"
            yield Problem(name, message, "drop or replace these programs, or waive this")


@rule("unresolved-dlopen", "warning", "contents")
def unresolved_dlopen(contents: Contents) -> Problems:
    """A binary holds the name of a ROCm library that does not resolve.

    It probably opens that library at run time, where ldd cannot see it, and some feature fails or
    is silently off.
    """
    for name, opening in contents.uses.unmet("opened").items():
        if not is_rocm_name(name):
            continue
        library = rocm_library(name)
        source = library.rpm if library else f"the {contents.format or 'archive'} that has it"
        message = f"{name} may be opened at run time by {paths(opening)}, and does not resolve"
        yield Problem(name, message, f"add {source}, or waive this if the feature is not wanted")


@blind_spot("contents")
def opened_system_libraries(contents: Contents) -> Iterator[str]:
    """A plan derives these dependencies, and `doctor` looks for the libraries themselves."""
    if contents.release or contents.workload:
        return
    required = {related_name(need) for package in contents.packages for need in package.requires}
    for name, opening in contents.uses.unmet("opened").items():
        providers = [provider for provider in for_opened(name) if not provider.reason]
        if any(required.isdisjoint((provider.arch, provider.fedora)) for provider in providers):
            yield f"whether {name} is there for {paths(opening)} to open; nothing requires it"


@rule("executable-stack", "error", "contents")
def executable_stack(contents: Contents) -> Problems:
    """A library asks for an executable stack.

    From glibc 2.41 on, dlopen refuses it, and so Python cannot import it.
    """
    for entry, elf in contents.binaries:
        if not elf.exec_stack or (elf.program and not elf.soname):
            continue
        path = shown(entry.path)
        if elf.stack_flags_at:
            hint = "clear the flag; in a recipe, use [[clear_exec_stack]]"
            yield Problem(path, f"{path} asks for an executable stack", hint)
        else:
            message = f"{path} has no GNU_STACK header, so its stack is executable"
            yield Problem(path, message, "drop it, or waive this")


@rule("damaged-binary", "error", "contents")
def damaged_binary(contents: Contents) -> Problems:
    """A binary's ELF tables are inconsistent. patchelf and strip do this to huge libraries."""
    for entry, elf in contents.binaries:
        if elf.damage:
            path = shown(entry.path)
            yield Problem(path, f"{path}: {elf.damage}", "package the file as AMD built it")


@rule("symbol-version-too-new", "error", "contents")
def symbol_version_too_new(contents: Contents) -> Problems:
    """A binary needs a newer glibc or libstdc++ than the target has.

    The target is a current Arch and Fedora, unless the recipe's `symbol_versions` names older ones.
    """
    stated = (*distros().symbol_versions, *contents.recipe.symbol_versions)
    newest = {_family_of(version): version for version in stated}
    needers = defaultdict(list)
    for entry, elf in contents.binaries:
        for need in elf.versions:
            _soname, _, version = need.rpartition(":")
            needers[version].append(entry.path)
    hint = "use a build for an older distro, or set symbol_versions if the target has it"
    for version, needing in needers.items():
        limit = newest.get(_family_of(version), version)
        if version_order(version) > version_order(limit):
            message = f"{version} is needed by {paths(needing)}, and the target has {limit}"
            yield Problem(version, message, hint)


def _family_of(version: str) -> str:
    """`GLIBC` for `GLIBC_2.34`."""
    return version.partition("_")[0]


@rule("build-host-runpath", "warning", "contents")
def build_host_runpath(contents: Contents) -> Problems:
    """A binary looks for libraries in the current directory, or in one of its build machine.

    Whoever can create that directory on a user's machine chooses the code that is loaded.
    """
    searchers = defaultdict(list)
    for entry, elf in contents.binaries:
        for directory in elf.runpath:
            searchers[directory].append(entry.path)
    hint = "report it upstream; waive this if only root can create that directory"
    for directory, searching in searchers.items():
        if not _is_accounted_for(directory, contents):
            message = f"{shown(directory)} is in the RUNPATH of {paths(searching)}"
            yield Problem(directory, message, hint)


def _is_accounted_for(directory: str, contents: Contents) -> bool:
    is_systems = any(within(directory.rstrip("/"), place) for place in _SYSTEM_PLACES)
    if is_systems or directory.startswith(_OWN_PLACES):
        return True
    return directory.startswith("/") and contents.tree.resolve(directory) is not None


@rule("dangling-link", "error", "contents")
def dangling_link(contents: Contents) -> Problems:
    """A symbolic link leads nowhere. Links into the system's own directories are not judged.

    All the links into one missing directory are one finding, whose subject is the first of them.
    """
    hint = "correct or drop the link; if its target is in another package, lint them together"
    for absent, links in dangling_links(contents).items():
        ends = {contents.tree.route(link).end for link in links}
        if len(ends) == 1:
            cause = f"the target {shown(ends.pop())} does not exist"
        else:
            cause = f"the directory {shown(absent)} does not exist"
        yield Problem(shown(links[0]), f"{paths(links)}: {cause}", hint)


def dangling_links(contents: Contents) -> dict[str, list[str]]:
    """By the highest thing that is missing from where they lead."""
    links = defaultdict(list)
    for path in contents.links:
        route = contents.tree.route(path)
        is_systems = within(route.end, "/usr") or within(route.end, "/etc")
        if route.entry or (is_systems and parent(route.end) != parent(path)):
            continue
        absent = [above for above in ancestors(route.end) if not contents.tree.get(above)]
        links[absent[-1] if absent else route.end].append(path)
    return links
