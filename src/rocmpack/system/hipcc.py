"""The one model of where hipcc, and the clang that it starts, take each part of a build from.

It follows `hipvars.pm` and `hipcc.pl` for the Perl hipcc, `hipBin_amd.h` for the compiled one, and
`RocmInstallationDetector` in clang's `AMDGPU.cpp`. A test holds it against the real ones.
"""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from rocmpack.system.loader import SYSTEM_DIRECTORIES
from rocmpack.system.release import version_order
from rocmpack.tree.paths import PREFIX, basename, parent
from rocmpack.tree.tree import Tree

DIRECTORY_VARIABLES = (
    *("ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_ROCCLR_HOME", "HIP_LIB_PATH"),
    *("DEVICE_LIB_PATH", "HIP_DEVICE_LIB_PATH"),
)
SEARCH_VARIABLES = ("PATH", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
SYSTEM_HEADERS = ("/usr/local/include", "/usr/include")
HEADER = "hip/hip_runtime.h"
_VERSION_FILES = ("share/hip/version", "../share/hip/version", "bin/.hipVersion")
_BITCODE = ("ocml.bc", "ockl.bc", "opencl.bc")
_SCRIPTS = ("hipcc.pl", "hipvars.pm")
_TOOLS = ("lld", "clang-offload-bundler")
_OF_CLANG = ("include/__clang_hip_runtime_wrapper.h", "lib/*/libclang_rt.builtins*")

_FORCES_HEADERS = re.compile(r"-isystem\W+HIP_INCLUDE_PATH")
_ROCM_OPTION = re.compile(r"--rocm-path=['\"]?([^\s'\"]+)")


class Hipcc:
    """`variables` and `searches` are the environment's directories, and its lists of them."""

    def __init__(
        self,
        tree: Tree,
        prefix: str,
        variables: Mapping[str, str],
        searches: Mapping[str, Sequence[str]],
    ) -> None:
        self.tree = tree
        self.prefix = prefix
        self.variables = variables
        self.searches = searches
        wrapper = self._script("hipcc")
        self.is_perl = "hipcc.pl" in wrapper and "//= 0" not in wrapper

    @cached_property
    def parts(self) -> dict[str, str]:
        """Where each really is; empty if it is not found."""
        header = self._first(self._header_places, HEADER)
        bitcode = self._first(self._bitcode_places, "ocml.bc")
        return {
            "compiler": self._clang,
            "headers": parent(header),
            "bitcode": parent(bitcode),
            "runtime": self._first(self._library_places, "libamdhip64.so"),
        }

    def lacking(self) -> Iterator[str]:
        """The files that a build would stop for."""
        if self.is_perl:
            yield from self._absent(f"{self.prefix}/bin", _SCRIPTS)
        if not self._clang:
            yield f"{self._clang_directory}/clang++"
            return
        yield from self._lacking_tools()
        if not self._has_version(self._hip_home):
            yield f"{self._hip_home}/{_VERSION_FILES[0]}"
        if not self.parts["headers"]:
            yield f"{self._hip_home}/include/{HEADER}"
        if not self.parts["runtime"]:
            yield f"{self._hip_home}/lib/libamdhip64.so"
        bitcode = self.parts["bitcode"] or self._bitcode_places[-1]
        yield from self._absent(bitcode, _BITCODE)

    def tools(self) -> list[str]:
        """The programs that it starts."""
        tools = [self._clang, *map(self._tool, _TOOLS)]
        return [tool for tool in tools if tool]

    def _lacking_tools(self) -> Iterator[str]:
        directory = parent(self._clang)
        for name in _TOOLS:
            if not self._tool(name):
                yield f"{directory}/{name}"
        resources = self._resources or f"{parent(directory)}/lib/clang/*"
        literal = glob.escape(resources)
        for pattern in _OF_CLANG:
            if not self.tree.glob(f"{literal}/{pattern}"):
                yield f"{resources}/{pattern}"

    # What hipcc decides

    @property
    def _hip(self) -> str:
        if self.is_perl:
            return self.variables.get("HIP_PATH", self.prefix)
        return self.prefix

    @property
    def _rocm(self) -> str:
        if "ROCM_PATH" in self.variables or not self.is_perl:
            return self.variables.get("ROCM_PATH", self.prefix)
        for home in (self._hip, parent(self._hip)):
            if self.tree.resolve(f"{home}/bin/rocm_agent_enumerator"):
                return home
        return PREFIX

    @cached_property
    def _clang_directory(self) -> str:
        places = [f"{self._rocm}/lib/llvm/bin", f"{self._rocm}/llvm/bin"]
        if self.is_perl and "lib/llvm" not in self._script("hipvars.pm"):
            del places[0]
        usual = next(filter(self.tree.resolve, places), places[0])
        return self.variables.get("HIP_CLANG_PATH", usual)

    @property
    def _forced_headers(self) -> list[str]:
        """Until 6.1, it gave clang HIP's headers ahead of the system's."""
        if not self.is_perl or not _FORCES_HEADERS.search(self._script("hipcc.pl")):
            return []
        home = self.variables.get("HIP_ROCCLR_HOME", self._hip)
        return [f"{home}/include"]

    # What clang decides

    @cached_property
    def _clang(self) -> str:
        places = [self._clang_directory]
        return self._first(places, "clang++") or self._first(places, "clang")

    def _tool(self, name: str) -> str:
        places = (parent(self._clang), *self.searches["PATH"])
        return self._first(places, name)

    @cached_property
    def _resources(self) -> str:
        llvm = glob.escape(parent(parent(self._clang)))
        versions = self.tree.glob(f"{llvm}/lib*/clang/*")
        return max(versions, key=version_order, default="")

    @cached_property
    def _homes(self) -> list[str]:
        """Where it looks for ROCm."""
        directory = parent(self._clang)
        options = self._text(f"{directory}/clang++.cfg")
        if "@rocm.cfg" in options:
            options += self._text(f"{directory}/rocm.cfg")
        if stated := _ROCM_OPTION.search(options):
            home = stated[1].replace("<CFGDIR>", directory)
            return [self._real(home)]
        if "ROCM_PATH" in self.variables:
            return [self.variables["ROCM_PATH"]]
        llvm = parent(directory)
        # LLVM's own clang knew only PREFIX/llvm until version 20, and AMD's also PREFIX/lib/llvm.
        is_early = version_order(basename(self._resources)) < [20]
        is_llvms = is_early and not self.tree.resolve(f"{directory}/amdllvm")
        above = re.sub("/llvm$" if is_llvms else "(/lib)?/llvm$", "", llvm)
        return [above, llvm, PREFIX, "/usr/local", "/usr"]

    @cached_property
    def _hip_home(self) -> str:
        usual = next(filter(self._has_version, self._homes), self._homes[0])
        return self.variables.get("HIP_PATH", usual)

    def _has_version(self, home: str) -> bool:
        return any(self.tree.resolve(f"{home}/{file}") for file in _VERSION_FILES)

    @property
    def _header_places(self) -> list[str]:
        """HIP's own directory comes after the system's."""
        systems = self._forced_headers
        systems += self.searches["CPLUS_INCLUDE_PATH"]
        systems += [*SYSTEM_HEADERS, f"{self._hip_home}/include"]
        # CPATH does not move a system directory forward.
        real = set(map(self._real, systems))
        first = [place for place in self.searches["CPATH"] if self._real(place) not in real]
        return first + systems

    @property
    def _bitcode_places(self) -> list[str]:
        for name in ("DEVICE_LIB_PATH", "HIP_DEVICE_LIB_PATH"):
            if name in self.variables:
                return [self.variables[name]]
        homes = [f"{self._resources}/lib", *self._homes, self._homes[0]]
        return [f"{home}/amdgcn/bitcode" for home in homes]

    @property
    def _library_places(self) -> list[str]:
        """So does its directory of libraries."""
        places = [*SYSTEM_DIRECTORIES, *self.searches["LIBRARY_PATH"]]
        if not self.is_perl and (forced := self.variables.get("HIP_LIB_PATH")):
            places.insert(0, forced)
        return [*places, f"{self._hip_home}/lib"]

    def _first(self, directories: Iterable[str], name: str) -> str:
        for directory in directories:
            if file := self.tree.resolve(f"{directory}/{name}"):
                return file.path
        return ""

    def _absent(self, directory: str, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if not self._first([directory], name):
                yield f"{directory}/{name}"

    def _real(self, path: str) -> str:
        return self.tree.route(path).end

    def _script(self, name: str) -> str:
        return self._text(f"{self.prefix}/bin/{name}")

    def _text(self, path: str) -> str:
        file = self.tree.resolve(path)
        if file is None or file.kind != "file" or file.elf:
            return ""
        return self.tree.text_of(file)
