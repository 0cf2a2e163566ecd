import io
import struct
import subprocess
import sys

import pytest

from rocmpack.formats.codec import zstd
from rocmpack.formats.elf import pruner
from rocmpack.render.sources import pruner_script
from support import gpu
from support.needing import need, shared
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")
BUNDLES = [
    gpu.bundle(seed=1),
    gpu.bundle(size=4096 * 5, seed=2),
    gpu.bundle(("gfx1100", "gfx11-generic", "gfx9-generic", "amdgcnspirv"), seed=3),
    gpu.bundle(("gfx1100",), seed=4),
]
FORMS = {
    "plain": lambda plain: plain,
    "version 2": lambda plain: gpu.compressed(plain, 2),
    "version 3": lambda plain: gpu.compressed(plain, 3),
    "zlib": lambda plain: gpu.compressed(plain, 3, gpu.ZLIB),
}
FOR_GFX906 = ("--gfx=gfx906", "--gfx=gfx9-generic")
# Isolated, and without site-packages: the script may use the standard library alone.
SCRIPT = (sys.executable, "-I", "-S", "-c", pruner_script())
BUNDLER = "clang-offload-bundler-22"


def prune(*arguments):
    need("zstd")
    command = [*SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)


def written(work, bundles, flags=(), exported=False):
    path = work / "libfat.so.1"
    path.write_bytes(gpu.fat_library(path.name, bundles, flags, exported).data)
    return path


def for_gfx906(code):
    return [line for line in code if "gfx90a" not in line and "gfx11" not in line]


@pytest.mark.parametrize(
    ("linker", "form", "relocation"),
    [
        ("bfd", "plain", "relative"),
        ("bfd", "version 2", "symbol"),
        ("bfd", "version 3", "relative"),
        ("bfd", "zlib", "relative"),
        ("gold", "plain", "relative"),
        ("lld", "plain", "symbol"),
        ("lld", "version 2", "relative"),
        ("lld", "version 3", "symbol"),
        ("bfd", "plain", "packed"),
        ("bfd", "version 3", "packed"),
    ],
)
def test_pruned_library_loads_and_hands_over_the_same_code(work, linker, form, relocation):
    need(f"ld.{linker}")
    bundles = list(map(FORMS[form], BUNDLES))
    flags = [f"-fuse-ld={linker}"]
    if relocation == "packed":
        flags.append("-Wl,-z,pack-relative-relocs")
    path = written(work, bundles, flags, exported=relocation == "symbol")
    assert (".relr.dyn" in run("readelf", "-SW", path).stdout) == (relocation == "packed")
    before = gpu.loaded_code(path)
    size = path.stat().st_size
    assert prune(*FOR_GFX906, path).returncode == 0
    assert gpu.loaded_code(path) == for_gfx906(before)
    assert path.stat().st_size < size - 500_000
    assert run("readelf", "--all", "--wide", path).stderr == ""


def test_each_bundle_keeps_its_form(work):
    path = written(work, [pack(BUNDLES[0]) for pack in FORMS.values()])
    before = [data[:8] for data in gpu.loaded_bundles(path)]
    prune(*FOR_GFX906, path)
    assert [data[:8] for data in gpu.loaded_bundles(path)] == before


@pytest.mark.parametrize("version", [2, 3])
def test_header_has_the_new_sizes_and_hash(work, version):
    path = written(work, [gpu.compressed(BUNDLES[0], version)])
    assert prune(*FOR_GFX906, path).returncode == 0
    [data] = gpu.loaded_bundles(path)
    packed = data[24 if version == 2 else 32 :]
    assert data == gpu.compressed(gpu.unpacked(data), version, packed=packed)


def test_script_is_as_tidy_as_the_source(work):
    need("ruff")
    (work / "script.py").write_text(pruner_script())
    options = ("--isolated", "--no-cache", "--line-length=100", work / "script.py")
    run(sys.executable, "-m", "ruff", "check", "--select=E,F,FA", "--target-version=py39", *options)
    run(sys.executable, "-m", "ruff", "format", "--diff", *options)


@pytest.mark.parametrize(
    ("size", "flags"),
    [(100, ()), (9000, ("-Wl,-z,max-page-size=0x200000,-z,noseparate-code",))],
    ids=["less than a page to remove", "segments aligned to 2 MiB"],
)
def test_library_with_little_to_remove_is_pruned_too(work, size, flags):
    path = written(work, [gpu.compressed(gpu.bundle(size=size), 3)], flags)
    before = gpu.loaded_code(path)
    assert prune(*FOR_GFX906, path).returncode == 0
    assert gpu.loaded_code(path) == for_gfx906(before)


def test_pruned_library_can_be_pruned_further(work):
    path = written(work, BUNDLES)
    before = gpu.loaded_code(path)
    prune(*FOR_GFX906, "--gfx=gfx90a", path)
    prune(*FOR_GFX906, path)
    assert gpu.loaded_code(path) == for_gfx906(before)


def test_other_hard_links_keep_the_whole_file(work):
    path = written(work, BUNDLES)
    whole = path.read_bytes()
    (work / "twin").hardlink_to(path)
    assert prune(*FOR_GFX906, path).returncode == 0
    assert (work / "twin").read_bytes() == whole


def test_rocmpack_itself_needs_no_zstd_program(work, monkeypatch):
    path = written(work, [gpu.compressed(plain, 3) for plain in BUNDLES])
    before = gpu.loaded_code(path)
    monkeypatch.setenv("PATH", str(work))
    pruner.prune(str(path), str(path), ["gfx906", "gfx9-generic"], zstd)
    assert gpu.loaded_code(path) == for_gfx906(before)


def test_terabyte_behind_the_kept_code_is_not_unpacked(work):
    zeros = zstd.compress(bytes(1 << 26)) * 16_000
    path = written(work, [gpu.compressed(BUNDLES[0], 3, packed=zstd.compress(BUNDLES[0]) + zeros)])
    assert prune(*FOR_GFX906, path).returncode == 0
    [bundle] = gpu.loaded_bundles(path)
    assert gpu.code_objects(bundle).items() < gpu.code_objects(BUNDLES[0]).items()


def claiming(plain_size):
    data = gpu.compressed(BUNDLES[0], 3)
    return data[:16] + struct.pack("<Q", plain_size) + data[24:]


NOT_UNDERSTOOD = {
    "unknown": (lambda: [BUNDLES[0], b"unheard of" * 900], "unknown form"),
    "version 1": (lambda: [gpu.compressed(BUNDLES[0], 1)], "unknown version"),
    "table": (lambda: [BUNDLES[0][:24] + struct.pack("<Q", 1 << 40) + BUNDLES[0][32:]], "table"),
    "not zstd": (lambda: [gpu.compressed(BUNDLES[0], 3, packed=b"text" * 99)], "a bundle"),
    "cut short": (
        lambda: [gpu.compressed(BUNDLES[0], 3, packed=zstd.compress(BUNDLES[0][:50_000]))],
        "a bundle is",
    ),
    "far longer than its table": (lambda: [claiming(7 << 30)], "disagrees with its header"),
    "past the limit": (lambda: [claiming(1 << 40)], "more than 8 GiB"),
    "nothing to remove": (lambda: [gpu.bundle(["gfx906"])], "nothing to remove"),
}


@pytest.mark.parametrize("case", NOT_UNDERSTOOD)
def test_library_that_is_left_whole_fails_the_run(work, case):
    bundles, reason = NOT_UNDERSTOOD[case]
    path = written(work, bundles())
    whole = path.read_bytes()
    done = prune(*FOR_GFX906, path)
    assert done.returncode == 1
    assert reason in done.stderr
    assert path.read_bytes() == whole
    assert list(work.iterdir()) == [path]


def test_every_gpu_keeps_an_entry_that_leads_to_code_it_may_run(work):
    targets = ("gfx906", "gfx90c", "gfx1036", "gfx1100", "gfx1103", "gfx9-generic", "gfx11-generic")
    path = written(work, [gpu.bundle(targets, size=9000)])
    kept = ("gfx906", "gfx9-generic", "gfx11-generic")
    assert prune(*(f"--gfx={target}" for target in (*kept, "gfx1100")), path).returncode == 0
    assert prune(*(f"--gfx={target}" for target in kept), path).returncode == 0
    [bundle] = gpu.loaded_bundles(path)
    assert list(gpu.code_objects(bundle)) == list(map(gpu.identity, kept))
    code = {name.rpartition("--")[2]: code for name, code in gpu.entries(bundle).items()}
    assert code.keys() == set(targets)
    assert code["gfx1100"] == code["gfx1103"] == code["gfx11-generic"]
    assert code["gfx90c"] == code["gfx9-generic"]


def test_section_that_claims_to_be_endless_is_not_walked(work):
    path = written(work, BUNDLES)
    data = path.read_bytes()
    wrappers = pruner.Library(io.BytesIO(data)).wrappers
    lying = wrappers._replace(size=1 << 60)
    path.write_bytes(data.replace(pruner.SECTION.pack(*wrappers), pruner.SECTION.pack(*lying)))
    assert "point outside it" in prune(*FOR_GFX906, path).stderr


@pytest.mark.slow
def test_bundle_is_never_held_in_memory(work):
    need("zstd", "prlimit")
    size = 220_000_000
    table = bytearray(gpu.bundle(("gfx906", "gfx90a"), size=0))
    for number, target in enumerate(("gfx906", "gfx90a")):
        at = table.index(gpu.identity(target).encode()) - 24
        struct.pack_into("<QQ", table, at, 4096 + number * size, size)
    packed = zstd.compress(table) + zstd.compress(bytes(size // 100)) * 200
    header = struct.pack("<4sHHQQ8x", b"CCOB", 3, gpu.ZSTD, 32 + len(packed), 4096 + 2 * size)
    path = written(work, [header + packed])
    limited = ("prlimit", "--data=200000000", *SCRIPT)
    assert "pruned" in run(*limited, *FOR_GFX906, path).stdout


@pytest.fixture
def solver(work):
    """AMD built it for 27 GPUs, with lld and compressed bundles."""
    path = work / "solver.so"
    path.write_bytes(shared("data/ccob/jax-rocm10-solver.so").read_bytes())
    return path


@pytest.mark.slow
def test_amds_library_hands_hip_the_same_two_code_objects(solver):
    oracle = shared("oracles/gpu-code")
    before = run(sys.executable, oracle, solver).stdout.splitlines()
    size = solver.stat().st_size
    prune("--gfx=gfx1100", solver)
    after = run(sys.executable, oracle, solver).stdout.splitlines()
    assert len(before) == 54
    own = [line for line in before if "gfx1100" in line]
    assert [line for line in after if "gfx1100" in line] == own
    assert len(after) == 54
    assert {line.split()[-1] for line in after} == {line.split()[-1] for line in own}
    assert solver.stat().st_size < size


def test_clang_unbundles_the_same_code(work, solver):
    need(BUNDLER)

    def unbundled():
        with solver.open("rb") as file:
            library = pruner.Library(file)
            bundles = [library.read(start, end - start) for start, end in library.bundles()]
        for data in bundles:
            (work / "bundle").write_bytes(data)
            files = (f"--input={work}/bundle", f"--output={work}/code")
            run(BUNDLER, "--unbundle", "--type=o", f"--targets={gpu.identity('gfx1100')}", *files)
            yield (work / "code").read_bytes()

    before = list(unbundled())
    assert prune("--gfx=gfx1100", solver).returncode == 0
    assert [len(code) for code in before] == [36104, 5304]
    assert list(unbundled()) == before
