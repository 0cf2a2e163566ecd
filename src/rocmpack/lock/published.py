"""What users may have installed: the packages of one version, and the lock's memory of all."""

from typing import Annotated

from msgspec import Meta, Struct

from rocmpack.recipe.schema import PackageFormat
from rocmpack.system.relations import Version

# These reach shell scripts and spec files, so they are held to their forms.
_Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9@_+][A-Za-z0-9@._+-]{0,254}\Z")]
_Version = Annotated[
    str, Meta(pattern=r"\A(?:[0-9]{1,18}:)?[A-Za-z0-9._+~]{1,99}-[0-9]{1,18}(?:\.[0-9]{1,18})?\Z")
]


class Shipped(Struct, frozen=True, kw_only=True):
    """One package of a published version."""

    name: str
    rpm_name: str
    version: str
    kind: str
    formats: tuple[PackageFormat, ...]
    is_separate: bool = False  # from the host's build
    gpus: tuple[str, ...] = ()
    paths: frozenset[str] | None = None  # its files and links, as installed; None if not known


class Earlier(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A published package that has since ended, lost files or a GPU, or left the host's build."""

    name: _Name
    rpm_name: _Name | None = None  # if it differs
    version: _Version  # its last before that
    only: PackageFormat | None = None  # if it was not made in both
    holders: tuple[_Name, ...]  # the packages that have its files now, the main one first
    lost_gpus: tuple[_Name, ...] = ()  # it had their kernels, and no package has now
    left_host: bool = False  # it was built with the host, and is built separately now

    def name_in(self, package_format: PackageFormat) -> str:
        """Empty if it was not made in that format."""
        if self.only not in (None, package_format):
            return ""
        return self.rpm_name if package_format == "rpm" and self.rpm_name else self.name

    @property
    def bound(self) -> Version:
        """The lowest version after it. `<=` its own would miss an rpm's `-1.el9`."""
        last = Version.parse(self.version)
        pkgrel = last.release.partition(".")[0]
        return Version(last.epoch, last.version, str(int(pkgrel) + 1))
