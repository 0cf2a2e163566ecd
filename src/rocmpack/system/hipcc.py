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
_TOOLS = ("lld", "clang-offload-bundler")
_OF_CLANG = ("include/__clang_hip_runtime_wrapper.h", "lib/*/libclang_rt.builtins*")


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
        wrapper = self._text(f"{prefix}/bin/hipcc")
        self.is_perl = "hipcc.pl" in wrapper and "//= 0" not in wrapper

    @cached_property
    def parts(self) -> dict[str, str]:
        """Where each really is; empty if it is not found."""
        return {
            "compiler": self._clang,
            "headers": parent(self._first(f"{place}/{HEADER}" for place in self._header_places)),
            "bitcode": parent(self._first(f"{place}/ocml.bc" for place in self._bitcode_places)),
            "runtime": self._first(f"{place}/libamdhip64.so" for place in self._library_places),
        }

    def lacking(self) -> Iterator[str]:
        """The files that a build would stop for."""
        scripts = [f"{self.prefix}/bin/{name}" for name in ("hipcc.pl", "hipvars.pm")]
        yield from self._absent(scripts if self.is_perl else ())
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
        yield from self._absent(f"{bitcode}/{name}" for name in _BITCODE)

    def tools(self) -> list[str]:
        """The programs that it starts."""
        return list(filter(None, [self._clang, *map(self._tool, _TOOLS)]))

    def _lacking_tools(self) -> Iterator[str]:
        yield from (f"{parent(self._clang)}/{name}" for name in _TOOLS if not self._tool(name))
        resources = self._resources or f"{parent(parent(self._clang))}/lib/clang/*"
        for pattern in _OF_CLANG:
            if not self.tree.glob(f"{glob.escape(resources)}/{pattern}"):
                yield f"{resources}/{pattern}"

    # What hipcc decides

    @property
    def _hip(self) -> str:
        return self.variables.get("HIP_PATH", self.prefix) if self.is_perl else self.prefix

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
        if self.is_perl and "lib/llvm" not in self._text(f"{self.prefix}/bin/hipvars.pm"):
            del places[0]
        usual = next(filter(self.tree.resolve, places), places[0])
        return self.variables.get("HIP_CLANG_PATH", usual)

    @property
    def _forced_headers(self) -> list[str]:
        """Until 6.1, it gave clang HIP's headers ahead of the system's."""
        script = self._text(f"{self.prefix}/bin/hipcc.pl") if self.is_perl else ""
        if not re.search(r"-isystem\W+HIP_INCLUDE_PATH", script):
            return []
        return [self.variables.get("HIP_ROCCLR_HOME", self._hip) + "/include"]

    # What clang decides

    @cached_property
    def _clang(self) -> str:
        return self._first(f"{self._clang_directory}/{name}" for name in ("clang++", "clang"))

    def _tool(self, name: str) -> str:
        places = (parent(self._clang), *self.searches["PATH"])
        return self._first(f"{place}/{name}" for place in places)

    @cached_property
    def _resources(self) -> str:
        llvm = glob.escape(parent(parent(self._clang)))
        return max(self.tree.glob(f"{llvm}/lib*/clang/*"), key=version_order, default="")

    @cached_property
    def _homes(self) -> list[str]:
        """Where it looks for ROCm."""
        directory = parent(self._clang)
        options = self._text(f"{directory}/clang++.cfg")
        if "@rocm.cfg" in options:
            options += self._text(f"{directory}/rocm.cfg")
        if stated := re.search(r"--rocm-path=['\"]?([^\s'\"]+)", options):
            return [self.tree.route(stated[1].replace("<CFGDIR>", directory)).end]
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
        systems = [*self._forced_headers, *self.searches["CPLUS_INCLUDE_PATH"], *SYSTEM_HEADERS]
        systems.append(f"{self._hip_home}/include")
        # CPATH does not move a system directory forward.
        real = [self.tree.route(place).end for place in systems]
        first = [
            place for place in self.searches["CPATH"] if self.tree.route(place).end not in real
        ]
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
        forced = [] if self.is_perl else [self.variables.get("HIP_LIB_PATH", "")]
        usual = [*SYSTEM_DIRECTORIES, *self.searches["LIBRARY_PATH"], f"{self._hip_home}/lib"]
        return [*filter(None, forced), *usual]

    def _first(self, paths: Iterable[str]) -> str:
        file = next(filter(None, map(self.tree.resolve, paths)), None)
        return file.path if file else ""

    def _absent(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not self.tree.resolve(path)]

    def _text(self, path: str) -> str:
        file = self.tree.resolve(path)
        return self.tree.text_of(file) if file and file.kind == "file" and not file.elf else ""
