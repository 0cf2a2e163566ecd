"""The pruner on Debian's rocSPARSE, and `rocmpack slim` as a tree grows."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import standin
from benchkit import ROCMPACK, Bench, medians, row
from rocmpack.render.sources import pruner_script

ROCSPARSE = "usr/lib/x86_64-linux-gnu/librocsparse.so.1.0"
FLOOR = """
import sys
from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import Library
library = Library(open(sys.argv[1], "rb"))
for start, end in library.bundles():
    stream = zstd.ZstdDecompressor()
    stream.decompress(library.read(start + 32, end - start - 32), 1 << 20)
    while not stream.eof:
        stream.decompress(b"", 1 << 20)
"""
PRUNE = """
import sys
from rocmpack.formats.codec import zstd
from rocmpack.formats.elf.pruner import prune
prune(sys.argv[1], "pruned.so", [sys.argv[2]], zstd)
"""


def debians_rocsparse():
    """From experimental, through lists of our own, so that the machine's are not touched."""
    directory = standin.KEPT / "debians-rocm-7"
    if not (directory / "root" / ROCSPARSE).exists():
        run = partial(subprocess.check_output, cwd=directory, text=True)
        (directory / "apt/partial").mkdir(parents=True, exist_ok=True)
        archive = run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
        (directory / "sources.list").write_text(f"deb {archive.split()[0]} experimental main\n")
        apt = ["apt-get", f"-oDir::Etc::SourceList={directory}/sources.list"]
        apt += [
            f"-oDir::{name}={directory}/apt"
            for name in ("Etc::SourceParts", "State::Lists", "Cache")
        ]
        run([*apt, "update"])
        run([*apt, "download", "librocsparse1/experimental"])
        run(["dpkg-deb", "-x", next(directory.glob("librocsparse1_*.deb")), "root"])
    return directory / "root" / ROCSPARSE


def offline(work):
    return Bench(Path(work), mirror=None, url=work, key="")


def pruner():
    library = debians_rocsparse()
    with tempfile.TemporaryDirectory() as work:
        bench = offline(work)
        for name, text in (("floor", FLOOR), ("library", PRUNE), ("script", pruner_script())):
            (bench.work / f"{name}.py").write_text(text)

        def in_a_build(gpu):
            shutil.copy(library, bench.work / "copy.so")
            return bench.shell(f"{sys.executable} -I -S script.py --gfx {gpu} copy.so")

        # The code for gfx1100 comes third in each bundle, and that for gfx942 last.
        for gpu in ("gfx1100", "gfx942"):
            floor, ours, script = medians(
                3,
                partial(bench.shell, f"{sys.executable} floor.py {library}"),
                partial(bench.shell, f"{sys.executable} library.py {library} {gpu}"),
                partial(in_a_build, gpu),
            )
            other = "Unpacking each bundle once"
            row(f"Pruning rocSPARSE for {gpu}", ours.seconds, other, floor.seconds)
            row("Its peak memory", ours.memory, "The target", 300, "MB")
            row("The same in a build, with the zstd program", script.seconds, other, floor.seconds)


def growth():
    solver = standin.BUILDER.parents[1] / "data/ccob/jax-rocm10-solver.so"
    with tempfile.TemporaryDirectory() as work:
        bench = offline(work)
        costs = []
        for count in (10_000, 100_000):
            source = bench.work / str(count)
            for number in range(count):
                gpu = ("gfx942", "gfx1100")[number % 2]
                file = source / f"lib/part{number // 100}/library/{number}_{gpu}.dat"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text("data")
            (source / ".info").mkdir()
            (source / ".info/version").write_text("7.2.4\n")
            shutil.copy(solver, source / "lib/librocsolver.so.0")

            def slim(source=source):
                shutil.rmtree(bench.work / "slim", ignore_errors=True)
                return bench.shell(f"{ROCMPACK} slim {source} slim --gfx gfx1100")

            costs += medians(3, slim)
    small, large = costs
    row("`slim` of 100,000 files", large.seconds, "Of 10,000", small.seconds)
    row("Its peak memory", large.memory, "Of 10,000", small.memory, "MB")


GROUPS = {"pruner": pruner, "slim": growth}
