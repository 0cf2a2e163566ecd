"""Benchmark rows for separate builds."""

import io
import os
import shutil
import stat
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import debkit
from benchkit import MAKEPKG_CONF, bench_on, medians, row
from rocmpack.gpu.targets import shipped_gpus
from rpmkit import File, link

FROM_DEBS = 'name = "trial-bin"\nextends = "builtin:deb"\n'
PREFIX = "/opt/rocm/core-10.1"
RECIPE = """\
name = "trial-bin"
[source]
url = "https://repo.radeon.com/rocm/apt/{{release}}"
unsigned = true
debs = {}
"""
SEPARATE = '[[package]]\nname = "trial-{{gpu}}-bin"\nper = "{}"\nseparate = true\n'


def separate():
    """The 10.1 debs, with copies of gfx1100's for each of AMD's other GPUs."""
    with bench_on("10.1-deb") as bench:
        bench.cold_bump("10.1", FROM_DEBS)
        files = {path.name.partition("_")[0]: _files_in(path) for path in bench.archives("*.deb")}
    for name in [name for name in files if name.endswith("gfx1100")]:
        for gpu in shipped_gpus():
            copies = {path.replace("gfx1100", gpu): file for path, file in files[name].items()}
            files.setdefault(name.replace("gfx1100", gpu), copies)
    debs = [debkit.Deb(name, files[name], version="10.1.0", prefix=PREFIX) for name in files]
    recipe = RECIPE.format(list(files))

    with tempfile.TemporaryDirectory() as mirror:
        debkit.publish(Path(mirror, "rocm/apt/10.1"), debs)
        on_mirror = partial(bench_on, "10.1-deb", mirror=Path(mirror))
        with on_mirror() as many, on_mirror() as two:
            two.cold_bump("10.1", recipe)
            many.cold_bump("10.1", recipe + SEPARATE.format("gfx"))
            title = f"with {len(list(many.repo.glob('out/*'))) - 1} GPUs' pkgbases"
            for command in ("render", "lint"):
                ours, theirs = medians(5, *(partial(one.rocmpack, command) for one in (many, two)))
                row(f"`{command}` {title}", ours.seconds, "Two packages", theirs.seconds)

            many.cold_bump("10.1", recipe + SEPARATE.format("family") + "[devel]\nseparate = true")
            ours = _makepkg(many, "trial-bin") + _makepkg(many, "trial-gfx110x-bin")
            row("makepkg of the host and gfx110x", ours, "Two packages", _makepkg(two, "trial-bin"))


def _files_in(deb):
    data = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", deb])
    files = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            path = member.name.removeprefix(".")
            if member.issym():
                files[path] = link(member.linkname)
            elif not member.isdir():
                files[path] = File(archive.extractfile(member).read(), stat.S_IFREG | member.mode)
    return {path.removeprefix(f"{PREFIX}/"): file for path, file in files.items()}


def _makepkg(bench, pkgbase):
    directory = bench.work / pkgbase
    shutil.copytree(bench.repo / "out" / pkgbase, directory, copy_function=os.link)
    directory.chmod(0o777)
    (bench.work / "makepkg.conf").write_text(MAKEPKG_CONF)
    user = "" if os.geteuid() else "setpriv --reuid=65534 --regid=65534 --clear-groups"
    command = f"HOME=. {user} makepkg --config ../makepkg.conf --nodeps"
    return bench.shell(command, directory).seconds


GROUPS = {"separate": separate}
