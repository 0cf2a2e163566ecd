"""`rocmpack test` against the four judges of ../shared, on the SDK of the stand-in."""

import sys
from functools import partial

import standin
from benchkit import bench_on, medians, row

ORACLES = standin.BUILDER.parents[1] / "oracles"
GPUS = ("gfx942", "gfx1036", "gfx1100")
RECIPE = """\
name = "trial-bin"

[source]
url = "https://stable.repo.amd.com/rocm/sdk"
tarballs = ["therock-dist-linux-multiarch-{version}.tar.gz"]
"""


def judges(gpus):
    """As they are run by hand: on a tree that is staged already, one after another."""
    inside = f"{ORACLES}/in-root root"
    python = sys.executable
    lines = [
        "for library in root/opt/rocm/lib/*.so; do",
        f"  {inside} {python} -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' ${{library##*/}}",
        "done",
    ]
    for gpu in gpus:
        lines.append(f"{inside} {python} {ORACLES}/compile-kernel {gpu}")
        kernels = f"{python} {ORACLES}/load-kernels /opt/rocm/lib/librocrand.so.1"
        lines.append(f"{inside} {ORACLES}/mock-gpu {gpu} {kernels}")
    lines.append(f"ROCM_PATH=/opt/rocm {inside} {python} {ORACLES}/build-hip-project")
    return "\n".join(lines)


def trial():
    with bench_on("sdk") as bench:
        bench.cold_bump("10.5", RECIPE)
        bench.rocmpack("stage --devel ../root")
        for options, gpus in (("", GPUS), (" --gfx gfx1100", ["gfx1100"])):
            ours, theirs = medians(
                3, partial(bench.rocmpack, f"test{options}"), partial(bench.shell, judges(gpus))
            )
            other = f"The judges in turn, for {', '.join(gpus)}"
            row(f"`test{options}` on `sdk`", ours.seconds, other, theirs.seconds)


GROUPS = {"test": trial}
