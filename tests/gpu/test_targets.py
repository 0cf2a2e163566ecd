import pytest

from rocmpack.gpu.cards import cards, parse_gpus
from rocmpack.gpu.targets import (
    best_fit,
    family_of,
    gpus_in_name,
    shipped_gpus,
    tarball_family,
    targets,
)
from rocmpack.messages import RocmpackError
from rocmpack.system.release import Release
from support.needing import shared

GFX110X = "gfx1100 gfx1101 gfx1102 gfx1103"


@pytest.mark.parametrize(
    ("code", "gpu", "fit"),
    [
        ("gfx90a", "gfx90a", "native"),
        ("gfx90a", "gfx908", "none"),
        ("gfx11-generic", "gfx1151", "generic"),
        ("gfx11-generic", "gfx1154", "generic"),
        ("gfx13-generic", "gfx1310", "generic"),
        ("gfx11-generic", "gfx90a", "none"),
        ("gfx11-generic", "gfx1200", "none"),
        ("gfx9-generic", "gfx906", "generic"),
        ("gfx9-generic", "gfx90a", "none"),
        ("gfx9-4-generic", "gfx950", "generic"),
        ("gfx10-1-generic", "gfx1030", "none"),
        ("gfx99-generic", "gfx90a", "none"),
        ("amdgcnspirv", "gfx1201", "spirv"),
        ("amdgcnspirv gfx12-generic", "gfx1201", "generic"),
        ("gfx11-generic gfx1100", "gfx1100", "native"),
        ("gfx1030", "gfx1031", "override"),
        ("gfx1031", "gfx1030", "none"),
        ("gfx90a:xnack-", "gfx90a", "native"),
        ("gfx90a:xnack+", "gfx90a", "none"),
        ("gfx90a:xnack+", "gfx90a:xnack+", "native"),
        ("gfx90a:xnack-", "gfx90a:xnack+", "none"),
        ("gfx90a", "gfx90a:xnack+", "native"),
        ("gfx906:sramecc+", "gfx906", "native"),
        ("gfx906:sramecc+", "gfx906:sramecc-", "none"),
        ("gfx9-4-generic:xnack+", "gfx942", "none"),
    ],
)
def test_how_code_fits_a_gpu(code, gpu, fit):
    assert best_fit(code.split(), gpu) == fit


@pytest.mark.parametrize(
    ("typed", "gpus"),
    [
        ("GFX90A", "gfx90a"),
        ("gfx90a-xnack-", "gfx90a"),
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("gfx1250-strict", "gfx1250"),
        ("gfx115X-igpu", "gfx1150 gfx1151 gfx1152 gfx1153 gfx1154"),
        ("gfx110X", GFX110X),
        ("gfx110X-all", GFX110X),
        ("gfx950-dcgpu", "gfx950"),
        ("gfx90a:xnack-;gfx942, gfx1100 gfx1030,", "gfx90a gfx942 gfx1030 gfx1100"),
        ("RX 7900 XTX", "gfx1100"),
        ("AMD Radeon RX7900XTX", "gfx1100"),
        ("AMD Radeon(TM) 780M Graphics", "gfx1103"),
        ("Radeon AI PRO R9700", "gfx1201"),
        ("instinct mi300x, gfx90a", "gfx90a gfx942"),
        ("gfx90a MI300X", "gfx90a gfx942"),
        ("MI300X gfx90a", "gfx90a gfx942"),
        ("gfx90a RX 7900 XTX gfx942", "gfx90a gfx942 gfx1100"),
    ],
)
def test_gpus_as_people_type_them(typed, gpus):
    assert parse_gpus(typed) == tuple(gpus.split())


@pytest.mark.parametrize("typed", ["", " , ", "gfx", "gfx99X", "gfx90a-fast", "RX 7950 XT", "x"])
def test_what_is_no_gpu_is_refused(typed):
    with pytest.raises(RocmpackError, match=r"^--gfx: "):
        parse_gpus(typed)


def test_each_card_has_one_known_gpu():
    for gpu, names in cards().items():
        assert gpu in targets().known
        assert parse_gpus(",".join(names)) == (gpu,)


@pytest.mark.parametrize(
    ("name", "gpus"),
    [
        ("gfx90878.db", "gfx908"),
        ("gfx942130.db", "gfx942"),
        ("miopen-hip-gfx90akdb", "gfx90a"),
        ("Kernels.so-000-gfx90a-xnack-.hsaco", "gfx90a"),
        ("blas_lib_gfx110X.kpack", GFX110X),
        ("blas_lib_gfx12-generic.kpack", "gfx1200 gfx1201"),
        ("amdrocm-blas11.0-gfx1400", "gfx1400"),
        ("mfma_gfx9.hpp", ""),
        ("composablekernel-ckprofiler_gfx10", ""),
    ],
)
def test_gpus_in_a_name(name, gpus):
    assert gpus_in_name(name) == tuple(gpus.split())


@pytest.mark.parametrize(
    ("gpu", "family"),
    [("gfx1101", "gfx110x"), ("gfx942", "gfx94x"), ("gfx1151", "gfx1151"), ("gfx90a", "gfx90a")],
)
def test_family_of_a_gpu(gpu, family):
    assert family_of(gpu) == family


@pytest.mark.parametrize(
    ("gpus", "name"),
    [
        ("gfx1100 gfx1103", "gfx110X-all"),
        ("gfx940 gfx941 gfx942", "gfx94X-dcgpu"),
        ("gfx950", "gfx950-dcgpu"),
        ("gfx1150 gfx1151", "multiarch"),
        ("gfx906", "multiarch"),
        ("", "multiarch"),
    ],
)
def test_smallest_tarball_for_some_gpus(gpus, name):
    assert tarball_family(gpus.split()) == name


def test_tarball_had_another_name_in_7_10():
    assert tarball_family(["gfx1100"], Release(7, 10, 0)) == "gfx110X-dgpu"
    assert tarball_family(["gfx1100"], Release(7, 11, 0)) == "gfx110X-all"


def test_shipped_gpus_are_those_of_amds_packages():
    names = shared("data/names/therock-7.14-deb-package-names.txt").read_text()
    assert shipped_gpus() == gpus_in_name(names)
    assert len(shipped_gpus()) == 25
