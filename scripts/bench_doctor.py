"""`doctor` on a venv of 100,000 files, against listing them and reading each binary's headers."""

import shutil
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import standin
from benchkit import ROCMPACK, Bench, medians, row

FILES = 100_000
PACKAGES = 150
HEADERS = 20_000
FLOOR = """
find venv -type f \\( -name '*.so' -o -name '*.so.*' -o -perm -u+x \\) -print0 |
  xargs -0 readelf --file-header --dynamic >/dev/null 2>&1 || true
"""


def fill(directory, suffixes, count):
    """Twenty files to a directory, as is usual."""
    for number in range(count):
        file = directory / f"part{number // 20}/file{number}{suffixes[number % len(suffixes)]}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("pass\n")


def make_venv(bench):
    """The SDK as AMD's core wheel, headers in devel, and packages with Python's own modules."""
    site = bench.work / "venv/lib/python3.12/site-packages"
    core = site / "_rocm_sdk_core"
    core.mkdir(parents=True)
    (bench.work / "venv/pyvenv.cfg").touch()
    [tarball] = standin.mirror("sdk").glob("rocm/sdk/*10.5.0.tar.gz")
    bench.shell(f"tar -xf {tarball} -C {core}")
    fill(site / "_rocm_sdk_devel/include", [".h", ".hpp"], HEADERS)
    modules = sorted(Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so"))
    for number in range(PACKAGES):
        package = site / f"package{number}"
        (site / f"package{number}-1.0.dist-info").mkdir()
        fill(package, [".py", ".py", ".pyc", ".pyc", ".txt"], (FILES - HEADERS) // PACKAGES)
        for place in range(4):
            shutil.copy(modules[(4 * number + place) % len(modules)], package / f"ext{place}.so")


def venv():
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work), work, work, key="")
        make_venv(bench)
        doctor = partial(bench.shell, f"{ROCMPACK} doctor venv --gfx gfx1100", worst_status=1)
        ours, theirs = medians(5, doctor, partial(bench.shell, FLOOR))
        other = "`find`, and `readelf` on each binary's headers"
        row("`doctor` on a venv of 100,000 files", ours.seconds, other, theirs.seconds)


GROUPS = {"doctor": venv}
