"""What is built together: one PKGBUILD and one spec, with the archives that they download."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from rocmpack.lock.pins import Change, Pin
from rocmpack.plan.draft import Placement
from rocmpack.plan.edits import Edits
from rocmpack.plan.packages import Package
from rocmpack.plan.unpack import Unpacked
from rocmpack.system import spdx
from rocmpack.system.relations import Version
from rocmpack.tree.entry import Entry


class Build(Struct, frozen=True, kw_only=True, dict=True):
    pkgbase: str  # the name of its first package, and of its directory in out/
    packages: Mapping[str, Package]
    pins: list[Pin]  # what it downloads
    unpacked: Unpacked  # what those give
    placements: Mapping[str, Placement]  # what its packages install, and the directories above
    edits: Edits
    prefix: str  # where its packages put the tree that is planned under /opt/rocm
    epoch: int
    changelog: tuple[Change, ...]  # newest first

    @property
    def pkgrel(self) -> int:
        return self.changelog[0].pkgrel

    @property
    def version(self) -> Version:
        return Version(self.epoch, self.changelog[0].release, str(self.pkgrel))

    @property
    def licences(self) -> list[str]:
        return spdx.terms([term for package in self.packages.values() for term in package.licences])

    @cached_property
    def active(self) -> list[Entry]:
        """The links, binaries and scripts."""
        entries = (placement.entry for placement in self.placements.values())
        return [entry for entry in entries if entry.target or entry.elf or entry.interpreter]

    @property
    def binaries(self) -> list[Entry]:
        return [entry for entry in self.active if entry.elf]

    @property
    def links(self) -> list[Entry]:
        return [entry for entry in self.active if entry.target]

    @cached_property
    def local_files(self) -> list[Placement]:
        """Each `[[file]]` that has a `source`."""
        files = [placement for placement in self.placements.values() if placement.local]
        return sorted(files, key=lambda file: file.entry.path)

    @property
    def needs_zstd(self) -> bool:
        """Whether the pruner has compressed bundles to open."""
        binaries = (self.unpacked.placements[path].entry.elf for path in self.edits.pruned)
        return any(elf and elf.compressed for elf in binaries)
