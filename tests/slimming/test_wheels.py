"""`rocmpack slim` on a wheel, and on an environment with AMD's wheels."""

import base64
import csv
import hashlib
import stat
import sys
import zipfile

import pytest

from rpmkit import as_file, library, link, program
from support import gpu
from support.needing import need
from support.project import snapshot
from support.roots import write
from support.tools import run

pytestmark = pytest.mark.usefixtures("gcc")
GPUS = ("gfx90a", "gfx1100")
HIP = "libamdhip64.so.7"
WHEEL = "part-1.0-py3-none-any.whl"
SITE = "lib/python3.12/site-packages"


def row_of(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return [name, f"sha256={digest}", str(len(data))]


def distribution(name, files):
    """The files, with the metadata of a package that has them."""
    info = f"{name}-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files = {path: as_file(content) for path, content in files.items()}
    rows = [",".join(row_of(path, file.data)) for path, file in files.items()]
    return files | {f"{info}/RECORD": as_file("\r\n".join([*rows, f"{info}/RECORD,,", ""]))}


def packed(project, files):
    with zipfile.ZipFile(project.root / WHEEL, "w") as wheel:
        for path, file in distribution("part", files).items():
            member = zipfile.ZipInfo(path)
            member.external_attr = file.mode << 16
            wheel.writestr(member, file.data, zipfile.ZIP_DEFLATED)
    return WHEEL


def with_own_rocm():
    files = {
        "part/lib/libpart.so": gpu.fat_library("libpart.so", [gpu.bundle(GPUS)]),
        "part/lib/librocblas.so": library("librocblas.so"),
    }
    return files | {f"part/lib/rocblas/library/TensileLibrary_lazy_{name}.dat": "" for name in GPUS}


def check_records(site):
    """Together they list every file, and nothing else."""
    listed = set()
    for record in site.glob("*.dist-info/RECORD"):
        for row in csv.reader(record.read_text().splitlines()):
            data = (site / row[0]).read_bytes()
            assert row in (row_of(row[0], data), [row[0], "", ""])
            listed.add(site / row[0])
    assert listed == {path for path in site.rglob("*") if path.is_file()}


@pytest.mark.parametrize("destination", ["wheels", f"wheels/{WHEEL}"])
def test_wheel_gives_a_wheel_with_a_true_record(project, destination):
    with zipfile.ZipFile(project.root / packed(project, with_own_rocm()), "a") as wheel:
        wheel.writestr("part-1.0.dist-info/RECORD.jws", "a signature of the old RECORD")
    project.run("slim", WHEEL, destination, "--gfx=gfx1100")
    assert list(snapshot(project.root / "wheels")) == [WHEEL]
    with zipfile.ZipFile(project.root / "wheels" / WHEEL) as wheel:
        wheel.extractall(project.root / "site")
        assert wheel.getinfo("part/lib/libpart.so").external_attr >> 16 == stat.S_IFREG | 0o755
        assert not any("gfx90a" in name for name in wheel.namelist())
    check_records(project.root / "site")
    assert len(gpu.loaded_code(project.root / "site/part/lib/libpart.so")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("installer", [(sys.executable, "-m", "pip"), ("uv", "--no-cache", "pip")])
def test_installers_take_it(project, installer):
    need(installer[0])
    project.run("slim", packed(project, with_own_rocm()), "wheels", "--gfx=gfx1100")
    options = ("--no-index", "--no-deps", "--target=site")
    run(*installer, "install", *options, f"wheels/{WHEEL}", cwd=project.root)
    assert len(gpu.loaded_code(project.root / "site/part/lib/libpart.so")) == 1


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"../escaped": "text"}, "not absolute and plain"),
        ({"/escaped": "text"}, "not absolute and plain"),
        ({"part/up": link(".."), "part/up/escaped": "text"}, "both a file and a directory"),
    ],
)
def test_no_member_leads_a_write_away(project, members, cause):
    wheel = packed(project, with_own_rocm() | members)
    assert cause in project.refused("slim", wheel, "wheels", "--gfx=gfx1100")


def test_wheels_program_keeps_the_library_that_it_links(project):
    files = with_own_rocm() | {"part/bin/tool": program(["librocblas.so"])}
    files["part/lib/librocfft.so"] = library("librocfft.so")
    wheel = packed(project, files)
    project.run("slim", wheel, "wheels", "--gfx=gfx1100", "--for", wheel)
    with zipfile.ZipFile(project.root / "wheels" / WHEEL) as slimmed:
        assert set(slimmed.namelist()) & {*files} == {
            path for path in files if "gfx90a" not in path and "rocfft" not in path
        }


def test_what_is_no_wheel_is_refused(project):
    (project.root / WHEEL).write_text("not a zip")
    assert "not a readable wheel" in project.refused("slim", WHEEL, "wheels", "--gfx=gfx1100")


@pytest.fixture
def venv(project):
    core = {
        "_rocm_sdk_core/__init__.py": "",
        f"_rocm_sdk_core/lib/{HIP}": library(HIP),
        "_rocm_sdk_core/lib/libroctx64.so.4": library("libroctx64.so.4"),
        "_rocm_sdk_core/include/hip/hip.h": "header",
    }
    math = {"_rocm_sdk_libraries/__init__.py": ""}
    for soname, group in (("librocrand.so.1", "rand_lib"), ("librocfft.so.0", "fft_lib")):
        math[f"_rocm_sdk_libraries/lib/{soname}"] = gpu.kpack_library(soname, group)
    runpath = "$ORIGIN/../_rocm_sdk_core/lib:$ORIGIN/../_rocm_sdk_libraries/lib"
    app = {
        "app/_core.so": library("", [HIP, "librocrand.so.1"], runpath=runpath),
        "app/_kernels.so": gpu.fat_library("", [gpu.bundle(GPUS)]),
        "app/_rocm_init.py": "rocm_sdk.initialize_process(preload_shortnames=['roctx64'])",
        "app/tuning/gfx90a.json": "its own",
    }
    files = distribution("rocm_sdk_core", core) | distribution("rocm_sdk_libraries", math)
    files |= distribution("app", app)
    for name in GPUS:
        device = {
            f"_rocm_sdk_libraries/.kpack/rand_lib_{name}.kpack": gpu.kpack(name, "librocrand.so.1"),
            f"_rocm_sdk_libraries/.kpack/fft_lib_{name}.kpack": gpu.kpack(name, "librocfft.so.0"),
            f"_rocm_sdk_libraries/.devel_links/{name}.json": "{}",
        }
        files |= distribution(f"rocm_sdk_device_{name}", device)
    write(project.root, files, f"/venv/{SITE}")
    write(project.root, {"pyvenv.cfg": "home = /usr/bin\n", "lib64": link("lib")}, "/venv")
    return project.root / "venv"


def lost(venv, slim):
    gone = snapshot(venv / SITE).items() - snapshot(slim).items()
    return {path for path, content in gone if content is not None and not (slim / path).exists()}


@pytest.mark.parametrize(("source", "site"), [("venv", SITE), (f"venv/{SITE}", ".")])
def test_environment_loses_other_gpus_and_keeps_true_records(project, venv, source, site):
    project.run("slim", source, "slim", "--gfx=gfx1100")
    slim = project.root / "slim" / site
    check_records(slim)
    assert lost(venv, slim) == {
        "_rocm_sdk_libraries/.kpack/rand_lib_gfx90a.kpack",
        "_rocm_sdk_libraries/.kpack/fft_lib_gfx90a.kpack",
        "_rocm_sdk_libraries/.devel_links/gfx90a.json",
    }
    assert len(gpu.loaded_code(slim / "app/_kernels.so")) == 1


def test_environment_keeps_what_its_application_links_and_preloads(project, venv):
    project.run("slim", "venv", "slim", "--gfx=gfx1100", "--for", venv / SITE / "app")
    slim = project.root / "slim" / SITE
    check_records(slim)
    assert {path for path in lost(venv, slim) if "gfx90a" not in path} == {
        "_rocm_sdk_core/include/hip/hip.h",
        "_rocm_sdk_libraries/lib/librocfft.so.0",
        "_rocm_sdk_libraries/.kpack/fft_lib_gfx1100.kpack",
        "_rocm_sdk_libraries/.devel_links/gfx1100.json",
    }


def test_application_in_the_source_is_checked_in_the_copy(project, venv, monkeypatch):
    needed = {str(path) for path in venv.rglob("librocrand.so.1")}
    monkeypatch.setattr("rocmpack.commands.slim.left_out", lambda *_: needed)
    done = project.run("slim", "venv", "slim", "--gfx=gfx1100", "--for=venv", status=1)
    assert "librocrand.so.1" in done.stdout
    assert "slimmed" not in done.stdout + done.stderr
