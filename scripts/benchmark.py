"""Print the rows of docs/performance.md: all of them, or the groups that are named.

python scripts/benchmark.py [GROUP]...

Each `bench_*.py` beside this file adds its own groups.
"""

import compileall
import hashlib
import importlib
import io
import posixpath
import shlex
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import rocmpack
import standin
import tarkit
from benchkit import bench_on, medians, megabytes_in, row
from rocmpack.formats.deb import read_members
from rocmpack.formats.rpm.header import read_header
from rocmpack.gpu.targets import shipped_gpus

START_UP = "import click, jinja2, requests"
TARBALL = "rocm/core/tarball/therock-dist-linux-multiarch-10.1.0.tar.gz"
FROM_TARBALL = 'name = "trial-bin"\nextends = "builtin:tarball"\n'
FROM_DEBS = 'name = "trial-bin"\nextends = "builtin:deb"\n'
FROM_OLD_TARBALL = """\
name = "trial-bin"

[source]
url = "https://repo.radeon.com/rocm/made-up/{release}"
tarballs = ["therock-dist-linux-multiarch-{version}.tar.gz"]
"""
PER_GPU = '[[package]]\nname = "trial-{gpu}-bin"\nper = "gfx"\n'


def tarball():
    with bench_on("5.2.3-tar") as bench:
        archive = next(bench.mirror.glob("rocm/made-up/5.2.3/*.tar.gz"))
        ours, theirs = medians(
            3,
            partial(bench.cold_bump, "5.2.3", FROM_OLD_TARBALL),
            partial(bench.shell, f"gzip -dc {archive} > /dev/null"),
        )
    with tarfile.open(archive) as tar:
        tree = sum(member.size for member in tar) / 1e6
    row("Cold `bump 5.2.3`, tarball", ours.seconds, "`gzip -dc`", theirs.seconds)
    row("Its peak memory", ours.memory, "The target", 200, "MB")
    row("All that it writes, the tarball too", ours.written, "The unpacked tree", tree, "MB")


def debs():
    def data_start(file):
        data = next(member for member in read_members(file) if member.name.startswith("data"))
        return file.tell(), data.data.left

    with bench_on("6.3.3-deb") as bench:
        ours, theirs = medians(
            5,
            partial(bench.cold_bump, "6.3.3", FROM_DEBS),
            partial(hash_and_decompress, bench, "*.deb", data_start, "gzip"),
        )
    other = "`sha256sum` and `gzip -dc` on all cores"
    row("Cold `bump 6.3.3`, gzip debs", ours.seconds, other, theirs.seconds)


def rpms():
    def payload_start(file):
        read_header(file)
        return file.tell(), 1 << 40

    with bench_on("5.2.3-xz") as bench:
        ours = bench.cold_bump("5.2.3", standin.TRIAL_RECIPE.replace("rhel9", "rhel8"))
        theirs = hash_and_decompress(bench, "*.rpm", payload_start, "xz")
        cache = megabytes_in(bench.cache)
        archives = megabytes_in(*bench.archives("*.rpm"))
    other = "`sha256sum` and `xz -dc` on all cores"
    row("Cold `bump 5.2.3`, xz rpms", ours.seconds, other, theirs.seconds)
    row("Its peak memory", ours.memory, "The target", 200, "MB")
    row("Its cache", cache, "The rpms", archives, "MB")


def hash_and_decompress(bench, pattern, locate, program):
    """`locate` gives the start and the length of an open archive's compressed data."""
    jobs = []
    for archive in bench.archives(pattern):
        with archive.open("rb") as file:
            start, length = locate(file)
        cut = f"dd if={archive} bs=1M iflag=skip_bytes,count_bytes skip={start} count={length}"
        jobs.append(f"sha256sum {archive} && {cut} | {program} -dc > /dev/null")
    return bench.shell(f"printf '%s\\0' {shlex.join(jobs)} | xargs -0 -n1 -P$(nproc) sh -c")


def by_hand():
    def manual(release):
        folder = f"{bench.url}/rocm/rhel9/{release}/main"
        urls = " ".join(f"-O {folder}/{rpm.name}" for rpm in bench.archives("*.rpm"))
        binaries = r"find opt -type f \( -name '*.so*' -o -perm -u+x \) ! -name '*.hsaco'"
        unpack = f"curl -sf {urls}; sha256sum *.rpm; for f in *.rpm; do bsdtar -xf $f; done"
        with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
            return bench.shell(f"{unpack}; {binaries} -exec readelf -d {{}} + || true", scratch)

    other = "`curl`, `sha256sum`, `bsdtar -x`, `readelf`"
    with bench_on("5.2.3", "6.1") as bench:
        for release, recipe in (("5.2.3", standin.TRIAL_RECIPE), ("6.1", "")):
            bump = partial(bench.cold_bump, release, recipe)
            ours, theirs = medians(3, bump, partial(manual, release))
            row(f"Cold `bump {release}`, rpms", ours.seconds, other, theirs.seconds)


def warm():
    for release in ("10.1", "6.1"):
        with bench_on(release) as bench:
            bench.cold_bump(release)
            lint, bump, start_up = medians(
                7,
                partial(bench.rocmpack, "lint"),
                partial(bench.rocmpack, f"bump {release}"),
                partial(bench.shell, f"{sys.executable} -c '{START_UP}'"),
            )
        row(f"`lint` on {release}", lint.seconds, "Start-up", start_up.seconds)
        row(f"Warm `bump {release}`", bump.seconds, "Start-up", start_up.seconds)


def paths():
    def in_more_directories(name, data):
        if data.startswith(b"\x7fELF") or name.endswith(".kpack"):
            return []
        directory, base = posixpath.split(name)
        return [f"{directory}/copy{number}/{base}" for number in range(11)]

    with bench_on("10.1-tar") as usual, grown(in_more_directories) as large:
        compare_growth("Ten times the paths", large, usual, FROM_TARBALL, rounds=1)


def gpus():
    def for_every_gpu(name, data):
        if "gfx1100" not in name:
            return []
        return [name.replace("gfx1100", gpu) for gpu in shipped_gpus()]

    with bench_on("10.1-tar") as usual, grown(for_every_gpu) as large:
        compare_growth("A package for every GPU", large, usual, FROM_TARBALL + PER_GPU, rounds=3)


@contextmanager
def grown(more_names):
    """A bench on the 10.1 tarball with copies of its files, under the names that are given."""
    with tempfile.TemporaryDirectory() as mirror:
        target = Path(mirror, TARBALL)
        target.parent.mkdir(parents=True)
        with (
            tarfile.open(standin.mirror("10.1-tar") / TARBALL) as source,
            tarfile.open(target, "w:gz", format=tarfile.GNU_FORMAT, compresslevel=1) as tar,
        ):
            taken = set(source.getnames())
            for member in source:
                data = source.extractfile(member).read() if member.isfile() else b""
                tar.addfile(member, io.BytesIO(data))
                names = more_names(member.name, data) if member.isfile() else []
                for name in sorted(set(names) - taken):
                    tar.addfile(member.replace(name=name, deep=False), io.BytesIO(data))
                tar.members.clear()  # or our own size would count in each child's peak
        tarkit.publish(target.parent, [])
        with bench_on("10.1-tar", mirror=Path(mirror)) as bench:
            yield bench


def compare_growth(title, large, usual, recipe, rounds):
    benches = (large, usual)
    costs = {"Cold `bump`": [bench.cold_bump("10.1", recipe) for bench in benches]}
    for command in ("render", "lint"):
        jobs = [partial(bench.rocmpack, command) for bench in benches]
        costs[f"`{command}`"] = medians(rounds, *jobs)
    row(f"{title}: paths", large.paths(), "The 10.1 tarball", usual.paths(), "")
    if large.packages() != usual.packages():
        row("Packages", large.packages(), "", usual.packages(), "")
    for work, (more, fewer) in costs.items():
        row(work, more.seconds, "", fewer.seconds)
        row("Its peak memory", more.memory, "", fewer.memory, "MB")


def makepkg():
    def build(pkgbuild=""):
        seconds = bench.makepkg(pkgbuild).seconds
        return seconds, megabytes_in(bench.work / "build/src", bench.work / "build/pkg")

    with bench_on("6.1") as bench:
        bench.cold_bump("6.1")
        ours, our_disk = build()
        theirs, their_disk = build(copying_pkgbuild(bench.archives("*.rpm")))
    row("makepkg on 6.1", ours, "A PKGBUILD that unpacks and copies, with `!strip`", theirs)
    row("Its `src/` and `pkg/`", our_disk, "That one's", their_disk, "MB")


def copying_pkgbuild(archives):
    names = " ".join(archive.name for archive in archives)
    sums = " ".join(hashlib.sha256(archive.read_bytes()).hexdigest() for archive in archives)
    return (
        "pkgname=by-hand\npkgver=1\npkgrel=1\narch=(x86_64)\noptions=('!strip')\n"
        f"source=({names})\nsha256sums=({sums})\n"
        'package() { cp -r opt "$pkgdir"; }\n'
    )


def dozen():
    recipe = FROM_TARBALL + PER_GPU
    for claimed in ("include/rocprim", "include/thrust", "lib/cmake", "share/doc"):
        name = posixpath.basename(claimed)
        recipe += f'[[package]]\nname = "trial-{name}-bin"\npaths = ["{claimed}"]\n'
    with bench_on("10.1-tar") as split, bench_on("10.1-tar") as whole:
        split.cold_bump("10.1", recipe)
        whole.cold_bump("10.1", FROM_TARBALL)
        more, fewer = medians(1, split.makepkg, whole.makepkg)
        work = f"makepkg on 10.1, {split.packages()} packages"
        row(work, more.seconds, f"{whole.packages()} packages", fewer.seconds)
        more, fewer = (whole.makepkg(empty_pkgbuild(bench.packages())) for bench in (split, whole))
        row("As many empty packages, written by hand", more.seconds, "", fewer.seconds)


def empty_pkgbuild(count):
    """This shows what makepkg itself spends on each package."""
    names = [f"empty{number}" for number in range(count)]
    functions = "".join(f"package_{name}() {{ :; }}\n" for name in names)
    return f"pkgname=({' '.join(names)})\npkgver=1\npkgrel=1\narch=(x86_64)\n{functions}"


GROUPS = {
    "tarball": tarball,
    "debs": debs,
    "rpms": rpms,
    "by-hand": by_hand,
    "warm": warm,
    "paths": paths,
    "gpus": gpus,
    "makepkg": makepkg,
    "dozen": dozen,
}

if __name__ == "__main__":
    for file in sorted(Path(__file__).parent.glob("bench_*.py")):
        GROUPS |= importlib.import_module(file.stem).GROUPS
    chosen = sys.argv[1:] or list(GROUPS)
    if not set(chosen) <= set(GROUPS):
        sys.exit(f"{__doc__}The groups are: {' '.join(GROUPS)}")
    # pip does this too, except for an editable install.
    compileall.compile_dir(Path(rocmpack.__file__).parent, quiet=1)
    for name in chosen:
        GROUPS[name]()
