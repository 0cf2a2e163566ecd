"""An empty package that stands for the distro.

It provides the names of an outside table and nothing of ROCm's, so an install on top of it shows
that every dependency is a name which the distro really has.
"""

import re

from support import tools
from support.needing import shared

PKGBUILD = """\
pkgname=distro
pkgver=1
pkgrel=1
arch=(any)
provides=({names})
package() {{ :; }}
"""
# As on Fedora, glibc and GCC's libraries also provide each of their symbol versions.
TOOLCHAIN = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so")
NEWEST_VERSIONS = {
    "GLIBC_2.": 42,
    "GLIBC_2.2.": 6,
    "GLIBC_2.3.": 4,
    "GLIBCXX_3.4.": 34,
    "CXXABI_1.3.": 15,
    "GCC_3.": 4,
}


def build_distro(directory):
    """The package for each format."""
    directory.mkdir()
    # The table has only libraries. Devel also needs what hipcc runs.
    names = ["gcc", "perl"]
    capabilities = ["/sbin/ldconfig", "gcc-c++", "perl"]
    for row in re.findall(r"^\| lib.*", shared("distros.md").read_text(), re.MULTILINE):
        sonames, packages = row.split("|")[1:3]
        names += [package.split()[0].strip("*") for package in packages.split(",")]
        for soname in re.findall(r"[\w+.-]+\.so[.\d]*", sonames):
            capabilities += _capabilities(soname)

    provides = "\n".join(f"Provides: {capability}" for capability in capabilities)
    (directory / "PKGBUILD").write_text(PKGBUILD.format(names=" ".join(names)))
    spec = tools.DISTRO_SPEC.format(name="distro", provides=provides)
    (directory / "distro.spec").write_text(spec)
    return {
        "arch": tools.build_arch(directory, directory / "arch")[0],
        "rpm": tools.build_rpm(directory, directory / "rpm")[0],
    }


def _capabilities(soname):
    yield f"{soname}()(64bit)"
    if TOOLCHAIN.match(soname):
        for family, newest in NEWEST_VERSIONS.items():
            for number in range(newest + 1):
                yield f"{soname}({family}{number})(64bit)"
