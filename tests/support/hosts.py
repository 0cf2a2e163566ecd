"""Machines that install and upgrade from a repository, with the real pacman or dnf.

Every check is on. The repository holds whatever was last offered, and `distro`, which stands for
the libraries that a small release links.
"""

import io
import shutil
import tarfile
from collections import defaultdict

from support import tools
from support.needing import need, need_root
from support.plans import plan_of
from support.project import snapshot

# Each key of .PKGINFO, with its name in .SRCINFO and in a repository's database.
ARCH_KEYS = {
    "depend": "depends",
    "provides": "provides",
    "conflict": "conflicts",
    "replaces": "replaces",
    "backup": "backup",
}
ARCH_DISTRO = ("glibc", "libgcc", "libstdc++", "bash", "opencl-icd-loader", "ocl-icd")
ARCH_DISTRO += ("libdrm", "libxml2-legacy", "numactl", "gcc")
RPM_DISTRO = (
    "/sbin/ldconfig",
    "/bin/sh",
    "gcc-c++",
    "libc.so.6()(64bit)",
    "libc.so.6(GLIBC_2.2.5)(64bit)",
    "libc.so.6(GLIBC_2.34)(64bit)",
    "libOpenCL.so.1()(64bit)",
)


def _add(archive, path, content):
    """`content` is as `snapshot` gives it."""
    member = tarfile.TarInfo(path)
    if content is None:
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    elif isinstance(content, str):
        member.type, member.linkname = tarfile.SYMTYPE, content.removeprefix("-> ")
    else:
        member.size = len(content)
    archive.addfile(member, io.BytesIO(content) if member.isfile() else None)


def arch_package(directory, name, version="1-1", files=None, **arrays):
    """What makepkg would make of these arrays and files, at no cost."""
    lines = [f"pkgname = {name}", f"pkgver = {version}", "arch = x86_64"]
    for key, array in ARCH_KEYS.items():
        lines += [f"{key} = {entry}" for entry in arrays.get(array, ())]
    contents = {path.lstrip("/"): content for path, content in (files or {}).items()}
    for path in list(contents):
        while path := path.rpartition("/")[0]:
            contents.setdefault(path, None)
    directory.mkdir(parents=True, exist_ok=True)
    package = directory / f"{name}-{version}-x86_64.pkg.tar"
    with tarfile.open(package, "w") as archive:
        _add(archive, ".PKGINFO", "\n".join([*lines, ""]).encode())
        for path in sorted(contents):
            _add(archive, path, contents[path])
    return package


def packed(project, directory):
    """A project's Arch packages, from each .SRCINFO and the plan. A file holds only its name."""
    plan = plan_of(project)
    packages = []
    for pkgbase, build in plan.builds.items():
        _base, *sections = (project.root / "out" / pkgbase / ".SRCINFO").read_text().split("\n\n")
        for section in filter(str.strip, sections):
            arrays = defaultdict(list)
            for line in section.splitlines():
                key, _, value = line.strip().partition(" = ")
                arrays[key].append(value)
            [name] = arrays["pkgname"]
            entries = [build.placements[path].entry for path in build.packages[name].paths]
            files = {entry.path: _stand_in_for(entry) for entry in entries}
            packages.append(arch_package(directory, name, str(build.version), files, **arrays))
    return packages


def _stand_in_for(entry):
    return {"dir": None, "link": f"-> {entry.target}"}.get(entry.kind, entry.path.encode())


def built(project, kind, directory):
    """A project's packages of one of the `HOSTS`' kinds, or with "makepkg" the real Arch ones."""
    if kind == "arch":
        return packed(project, directory)
    build = tools.build_rpm if kind == "rpm" else tools.build_arch
    outs = [project.root / "out" / pkgbase for pkgbase in plan_of(project).builds]
    return [package for out in outs for package in build(out, directory / out.name)]


def said_by_script(script, function, *versions):
    """What an Arch install script prints, as pacman would call it."""
    if not script.exists() or function not in script.read_text():
        return ""
    return tools.run("sh", "-ec", f'. "$0"; {function} "$@"', script, *versions).stdout


def rpm_packages(directory, packages):
    """Others' rpms, from one run of rpmbuild.

    `packages` maps each name to its `version`, `files`, `scripts` and tags such as `requires`.
    """
    root = directory / "root"
    spec = "Name: others\nVersion: 1\nRelease: 1\nSummary: -\nLicense: MIT\n%description\n"
    spec += f"%install\ncp -a {root}/. %{{buildroot}}\n"
    root.mkdir(parents=True)
    for name, package in packages.items():
        tags = dict(package)
        files, scripts = tags.pop("files", {}), tags.pop("scripts", {})
        spec += f"%package -n {name}\nSummary: -\nAutoReqProv: no\n"
        spec += f"Version: {tags.pop('version', '1')}\n"
        spec += "".join(f"{tag}: {', '.join(entries)}\n" for tag, entries in tags.items())
        spec += f"%description -n {name}\n"
        spec += "".join(f"%{when} -n {name} -p <lua>\n{lua}\n" for when, lua in scripts.items())
        spec += f"%files -n {name}\n"
        for path, content in files.items():
            place = root / path.lstrip("/")
            (place if content is None else place.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                place.write_bytes(content)
            spec += f"%dir {path}\n" if content is None else f"{path}\n"
    (directory / "others.spec").write_text(spec)
    tools.rpmbuild(directory / "others.spec", directory, "--define=__os_install_post %nil")
    return sorted(directory.glob("RPMS/*/*.rpm"))


def _pkginfo(package):
    if package.suffix != ".tar":
        return tools.pkginfo(package)
    info = defaultdict(list)
    with tarfile.open(package) as archive:
        for line in archive.extractfile(".PKGINFO").read().decode().splitlines():
            key, _, value = line.partition(" = ")
            info[key].append(value)
    return info


class Host:
    def __init__(self, base):
        need_root()
        self.base = base
        self.root = base / "root"
        self.repository = base / "repository"
        (self.root / "db").mkdir(parents=True)

    def files(self):
        """The files and links of /opt and /etc, as `snapshot` gives them."""
        found = {}
        for top in ("opt", "etc"):
            found |= {f"/{top}/{path}": held for path, held in snapshot(self.root / top).items()}
        return tools.files_only(found)

    def _stock(self, packages):
        shutil.rmtree(self.repository, ignore_errors=True)
        self.repository.mkdir()
        for package in packages:
            shutil.copy(package, self.repository)


class PacmanHost(Host):
    def __init__(self, base):
        super().__init__(base)
        self.distro = arch_package(base, "distro", provides=ARCH_DISTRO)
        section = f"[trial]\nServer = file://{self.repository}\n"
        (base / "pacman.conf").write_text(tools.PACMAN_CONF + section)

    def offer(self, *packages):
        """Write the database that repo-add would, at no cost."""
        self._stock([self.distro, *packages])
        with tarfile.open(self.base / "trial.db", "w") as database:
            for package in self.repository.iterdir():
                info = _pkginfo(package)
                fields = {array: info.get(key, []) for key, array in ARCH_KEYS.items()}
                del fields["backup"]
                fields |= {"name": info["pkgname"], "version": info["pkgver"], "arch": info["arch"]}
                fields |= {"filename": [package.name], "csize": [str(package.stat().st_size)]}
                text = "".join(
                    "\n".join([f"%{key.upper()}%", *values, "\n"]) for key, values in fields.items()
                )
                _add(database, f"{info['pkgname'][0]}-{info['pkgver'][0]}/desc", text.encode())
        shutil.move(self.base / "trial.db", self.repository)

    def run(self, *arguments, check=True):
        places = ["--root", self.root, "--dbpath", self.root / "db", "--logfile", "/dev/null"]
        places += ["--config", self.base / "pacman.conf", "--cachedir", self.repository]
        return tools.run("pacman", "--noconfirm", *places, *arguments, check=check)

    def install(self, *names, swapping=False, check=True):
        """With `swapping`, the user agrees to remove what conflicts."""
        answers = ["--ask=4"] if swapping else []
        return self.run("-Syy", "--noscriptlet", *answers, *names, check=check)

    def install_files(self, *packages, check=True):
        """As an AUR helper does after a build. The user agrees to remove what conflicts."""
        return self.run("-U", "--noscriptlet", "--ask=4", *packages, check=check)

    def upgrade(self, check=True):
        return self.run("-Syyu", "--noscriptlet", check=check)

    def versions(self):
        listed = self.run("-Q").stdout.splitlines()
        return dict(line.split() for line in listed if not line.startswith("distro "))

    def names(self):
        return set(self.versions())


class DnfHost(Host):
    """Scripts run here: Lua needs nothing, and the root gets this machine's static ldconfig."""

    def __init__(self, base):
        super().__init__(base)
        need("dnf", "createrepo_c", "/sbin/ldconfig")
        for directory in ("sbin", "etc"):
            (self.root / directory).mkdir()
        shutil.copy("/sbin/ldconfig", self.root / "sbin")
        (base / "dnf.conf").write_text(f"[main]\nreposdir={base}/none\n")
        self.distro = base / "distro.rpm"
        self.distro.write_bytes(_rpm_distro(base))

    def offer(self, *packages):
        self._stock([self.distro, *packages])
        tools.run("createrepo_c", "--no-database", "--workers=1", self.repository)

    def run(self, *arguments, check=True):
        places = [f"--installroot={self.root}", f"--repofrompath=trial,{self.repository}"]
        options = ["--releasever=1", f"--config={self.base}/dnf.conf"]
        options += ["--assumeyes", "--noplugins", "--nogpgcheck", "--refresh"]
        environment = tools.clean_environment() | {"HOME": "/", "LC_ALL": "C.UTF-8"}
        return tools.run("dnf", *places, *options, *arguments, check=check, env=environment)

    def install(self, *names, swapping=False, check=True):
        return self.run("install", *["--allowerasing"] * swapping, *names, check=check)

    def upgrade(self, check=True):
        """Without --best, dnf passes over what it cannot upgrade, and exits with 0."""
        return self.run("upgrade", "--best", check=check)

    def versions(self):
        query = ["--root", self.root, "-qa", "--qf", "%{NAME} %{EVR}\n"]
        listed = tools.run("rpm", *query, env=tools.clean_environment() | {"HOME": "/"})
        lines = listed.stdout.splitlines()
        return dict(line.split() for line in lines if not line.startswith("distro "))

    def names(self):
        return set(self.versions())


HOSTS = {"arch": PacmanHost, "makepkg": PacmanHost, "rpm": DnfHost}
_BUILT = {}


def _rpm_distro(base):
    if not _BUILT:
        [package] = rpm_packages(base / "distro", {"distro": {"provides": RPM_DISTRO}})
        _BUILT["distro"] = package.read_bytes()
    return _BUILT["distro"]
