"""The one model of glibc's dynamic loader. A test holds it against the real one.

A name is looked for among the libraries that are already loaded, and then in:

1. the RPATH of the binary that asks and of those that brought it in, unless it has a RUNPATH;
2. LD_LIBRARY_PATH;
3. its own RUNPATH;
4. the cache;
5. the default directories.
"""

from collections.abc import Iterable
from functools import cached_property

from rocmpack.system.process import Process, Search
from rocmpack.tree.entry import Elf, Entry, soname_of
from rocmpack.tree.paths import basename
from rocmpack.tree.tree import Route, Tree

SYSTEM_DIRECTORIES = (
    "/usr/lib64",
    "/usr/lib",
    "/lib64",
    "/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
)


class Loader(Search):
    """The loader on one tree, which must not change meanwhile.

    `directories` are those that ldconfig is told of, and `system` the default ones.
    """

    def __init__(
        self,
        tree: Tree,
        directories: Iterable[str],
        system: Iterable[str] = SYSTEM_DIRECTORIES,
        library_path: Iterable[str] = (),
    ) -> None:
        super().__init__(tree, directories, system, library_path)
        self._alone: dict[str, Process] = {}

    def find(self, name: str, requester: Entry | None = None) -> Route | None:
        """What `requester` gets for a name that it links or opens; without one, any program.

        What it cannot find alone may still be found when another binary brings it in.
        """
        if requester is None or requester.elf is None:
            return Process(self).find(name)
        if route := self.load(requester).find(name, requester):
            return route
        if not requester.elf.runpath_tag or basename(name) not in self._names:
            return None
        routes = (process.find(name, requester) for process in self.processes_with(requester))
        return next(filter(None, routes), None)

    def load(self, binary: Entry) -> Process:
        """Start a program, or open a library from a program that has no search path."""
        if binary.path not in self._alone:
            self._alone[binary.path] = Process(self, binary)
        return self._alone[binary.path]

    @cached_property
    def processes(self) -> list[Process]:
        """Every way in: programs, public libraries, and the plug-ins that none of those links."""
        processes = []
        private = []
        for binary, elf in self._binaries:
            if elf.program or self.by_soname(binary):
                processes.append(self.load(binary))
            else:
                private.append(binary)
        reached = {path for process in processes for path in process.loaded}
        linked = {basename(name) for _, elf in self._binaries for name in elf.needed}
        for binary in sorted(private, key=lambda entry: soname_of(entry) in linked):
            if binary.path not in reached:
                processes.append(self._load_plugin(binary))
                reached.update(processes[-1].loaded)
        return processes

    def processes_with(self, binary: Entry) -> list[Process]:
        return [process for process in self.processes if binary.path in process.loaded]

    def _load_plugin(self, plugin: Entry) -> Process:
        """A plug-in may count on what the binary that holds its name has loaded."""
        alone = self.load(plugin)
        wanted = [miss for miss in alone.misses if basename(miss.name) in self._names]
        if not wanted:
            return alone
        for name in (basename(plugin.path), soname_of(plugin)):
            for opener in (binary for binary, elf in self._binaries if name in elf.opens):
                hosted = Process(self, opener)
                hosted.open(plugin.path, opener)
                if all(hosted.find(miss.name, miss.requester) for miss in wanted):
                    return hosted
        return alone

    @cached_property
    def _binaries(self) -> list[tuple[Entry, Elf]]:
        binaries = [(entry, entry.elf) for entry in self.tree.entries.values() if entry.elf]
        return sorted(binaries, key=lambda pair: pair[0].path)

    @cached_property
    def _names(self) -> set[str]:
        """All that a binary of this tree could be asked for by."""
        entries = self.tree.entries.values()
        names = {basename(entry.path) for entry in entries if entry.elf or entry.target}
        return names | {elf.soname for _, elf in self._binaries}
