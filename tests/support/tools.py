"""The distros' real tools."""

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from rocmpack.formats.codec import zstd
from rocmpack.system.rocm import is_rocm_name
from support.needing import need, need_root
from support.project import clean_environment

ARCH_TOOLS = ("makepkg", "fakeroot", "bsdtar", "zstd")
# Debian's defaults, but with every download refused, so that no test can reach AMD.
MAKEPKG_CONF = """\
source /etc/makepkg.conf
DLAGENTS=('https::/bin/false' 'http::/bin/false')
PKGEXT=.pkg.tar.zst
"""
PACMAN_CONF = "[options]\nArchitecture = x86_64\nSigLevel = Never\n"
DISTRO_SPEC = """\
Name: {name}
Version: 1
Release: 1
Summary: What the distro would provide
License: MIT
{provides}
%description
%files
"""
_SIBLING = re.compile(r"[^<>]+= ?(\d+:)?[\d.]+-\d+.*")  # wanted at an exact version and release


def run(*command, check=True, **options):
    need(str(command[0]))
    options.setdefault("env", clean_environment())
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="surrogateescape",
        check=False,
        **options,
    )
    if check:
        output = done.stdout[-3000:] + done.stderr[-3000:]
        assert done.returncode == 0, f"{command[0]} failed\n{output}"
    return done


def as_user(*command):
    """makepkg refuses root, and root can write anywhere."""
    if os.geteuid():
        return command
    return ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *command)


def makepkg(directory, *options, check=True):
    need(*ARCH_TOOLS)
    directory.chmod(0o777)
    config = directory.parent / "makepkg.conf"
    config.write_text(MAKEPKG_CONF)
    # The system's PATH has no rocmpack on it.
    environment = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": str(directory),
        "LANG": "C.UTF-8",
    }
    command = as_user("makepkg", "--config", config, "--nodeps", "--force", *options)
    return run(*command, cwd=directory, env=environment, check=check)


def build_arch(directory, into):
    """Every package, with the runtime package first."""
    makepkg(directory, "--clean")
    into.mkdir(parents=True, exist_ok=True)
    packages = [Path(shutil.move(path, into)) for path in directory.glob("*.pkg.tar.zst")]
    return _runtime_first(packages, directory.name)


def rpmbuild(spec, top, *options, check=True):
    defines = (f"--define=_sourcedir {spec.parent}", f"--define=_topdir {top}")
    return run("rpmbuild", "-bb", *defines, *options, spec, check=check)


def build_rpm(directory, top):
    """Every package, with the runtime package first."""
    spec = next(directory.glob("*.spec"))
    rpmbuild(spec, top)
    return _runtime_first(top.glob("RPMS/*/*.rpm"), spec.stem)


def name_of(package):
    """The name in NAME-VERSION-RELEASE.ARCH.rpm or NAME-VERSION-RELEASE-ARCH.pkg.tar.zst."""
    return package.name.rsplit("-", 2 if package.suffix == ".rpm" else 3)[0]


def by_name(packages):
    return {name_of(package): package for package in packages}


def _runtime_first(packages, name):
    return sorted(packages, key=lambda package: (name_of(package) != name, package.name))


def pacman(root, *arguments, check=True):
    need_root()
    database = root / "db"
    database.mkdir(parents=True, exist_ok=True)
    config = root.with_suffix(".conf")
    config.write_text(PACMAN_CONF)
    places = ["--root", root, "--dbpath", database, "--cachedir", database]
    places += ["--config", config, "--logfile", "/dev/null"]
    return run("pacman", "--noconfirm", *places, *arguments, check=check)


def pacman_install(root, *packages, options=(), check=True):
    """Install or upgrade with dependency checks on. Only what the distro has is assumed."""
    return pacman(root, "-U", *assumed_by_pacman(packages), *options, *packages, check=check)


def assumed_by_pacman(packages):
    assumed = set()
    for package in packages:
        for wanted in pkginfo(package).get("depend", []):
            if not _SIBLING.fullmatch(wanted):
                assumed.add("--assume-installed=" + re.sub("[<>]=", "=", wanted))
    return sorted(assumed)


def pkginfo(package):
    """Each key of a package's .PKGINFO, with its values."""
    fields = {}
    for line in run("bsdtar", "-xOqf", package, ".PKGINFO").stdout.splitlines():
        key, _, value = line.partition(" = ")
        fields.setdefault(key, []).append(value)
    return fields


def rpm(root, *arguments, check=True):
    need_root()
    return run("rpm", "--root", root, "--dbpath", "/db", "--noscripts", *arguments, check=check)


def rpm_install(root, *packages, options=(), check=True):
    """Install or upgrade with dependency checks on. Only what the distro has is assumed."""
    distro = distro_rpm(packages, root.with_suffix(".distro"))
    rpm(root, "-U", "--replacepkgs", distro)
    return rpm(root, "-U", *options, *packages, check=check)


def distro_rpm(packages, top):
    """An rpm with no files, which provides what these packages want from the distro."""
    wanted = set(rpm_query(packages, "--requires"))
    provides = "\n".join(
        "Provides: " + re.sub("[<>]=", "=", capability)
        for capability in sorted(wanted)
        if _is_the_distros(capability)
    )
    name = "distro-" + hashlib.sha256(provides.encode()).hexdigest()[:8]
    top.mkdir(parents=True, exist_ok=True)
    spec = top / f"{name}.spec"
    spec.write_text(DISTRO_SPEC.format(name=name, provides=provides))
    rpmbuild(spec, top)
    return next(top.glob(f"RPMS/*/{name}-*.rpm"))


def _is_the_distros(capability):
    name = capability.partition("(")[0]
    return not (name == "rpmlib" or is_rocm_name(name) or _SIBLING.fullmatch(capability))


def rpm_query(packages, *query):
    return run("rpm", "-qp", "--nosignature", *query, *packages).stdout.splitlines()


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def arch_listing(package):
    """As `snapshot` gives it with `digest`."""
    listing = {}
    with zstd.open(package) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.name.startswith("."):
                continue
            if member.isfile():
                content = archive.extractfile(member)
                listing[member.name] = hashlib.file_digest(content, "sha256").hexdigest()
            elif member.issym():
                listing[member.name] = f"-> {member.linkname}"
            elif member.islnk():
                listing[member.name] = listing[member.linkname]
            else:
                listing[member.name] = None
    return listing


def rpm_listing(package):
    """rpm's own view, without ghosts."""
    tags = ("FILENAMES", "FILEMODES:perms", "FILELINKTOS", "FILEDIGESTS", "FILEFLAGS:fflags")
    query = "[" + "\x01".join(f"%{{{tag}}}" for tag in tags) + "\x02]"
    printed = run("rpm", "-qp", "--nosignature", "--qf", query, package).stdout
    listing = {}
    for row in printed.split("\x02")[:-1]:
        path, mode, target, sha256, flags = row.split("\x01")
        if "g" not in flags:
            listing[path[1:]] = {"d": None, "l": f"-> {target}"}.get(mode[0], sha256)
    return listing


def files_only(listing):
    return {path: content for path, content in listing.items() if content is not None}
