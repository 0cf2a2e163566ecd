"""What is built together: one PKGBUILD and one spec, with the archives that they download."""

from collections.abc import Mapping

from msgspec import Struct

from rocmpack.lock.pins import Change, Pin
from rocmpack.plan.packages import Package
from rocmpack.plan.unpack import Unpacked
from rocmpack.system import spdx
from rocmpack.system.relations import Version


class Build(Struct, frozen=True, kw_only=True):
    pkgbase: str  # the name of its first package, and of its directory in out/
    packages: Mapping[str, Package]
    pins: list[Pin]  # what it downloads
    unpacked: Unpacked  # what those give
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
