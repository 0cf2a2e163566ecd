import pytest

from debkit import Deb
from rocmpack.lint.contents import Origin
from rocmpack.staging.built import read_artifact
from rpmkit import INT32, STRINGS, Rpm, library, link
from tarkit import Tarball

FILES = {".info/version": "6.1.0\n", "bin/broken": link("absent")}
DANGLING = ("dangling-link", "bin/broken")


def written(project, archive, name=""):
    path = project.root / (name or archive.filename)
    path.write_bytes(archive.content())
    return path


@pytest.mark.parametrize(
    ("archive", "name"),
    [
        (Deb("part", FILES, prefix="/opt/rocm"), "part.deb"),
        (Deb("part", FILES, prefix="/opt/rocm"), "PART.DEB"),
        (Tarball(FILES), "rocm.tar.gz"),
        (Tarball(FILES, top="rocm-6.1/"), "rocm.tgz"),
        (Tarball(FILES, codec=""), "unpacked-by-a-browser.tar.gz"),
        (Tarball(FILES, top="opt/rocm/", codec="zstd"), "layer.tar.zst"),
    ],
)
def test_lint_judges_the_files_of_a_deb_or_a_tarball(project, archive, name):
    assert DANGLING in project.findings("lint", written(project, archive, name))


def test_tarball_of_a_prefix_is_not_blamed_for_what_belongs_in_etc(project, gcc):
    files = {"lib/libamdhip64.so.6": library("libamdhip64.so.6")}
    prefix = project.findings("lint", written(project, Tarball(files)))
    root = project.findings("lint", written(project, Tarball(files, top="opt/rocm/")))
    assert {rule for rule, _ in root - prefix} == {"no-loader-entry"}


def test_flat_bundle_is_judged_as_a_prefixs_libraries(project, gcc):
    bundle = project.root / "bundle"
    (bundle / "rocblas/library").mkdir(parents=True)
    (bundle / "rocblas/library/TensileLibrary_lazy_gfx1100.dat").write_text("kernels")
    for soname in ("librocblas.so.4", "libhipblaslt.so.0"):
        (bundle / soname).write_bytes(library(soname).data)
    messages = [finding["message"] for finding in project.report("lint", bundle)]
    assert [text for text in messages if "data" in text] == ["libhipblaslt has no kernel data"]


@pytest.mark.parametrize("files", [{}, {"notes/a.txt": "a", "b.txt": "b"}])
def test_tarball_without_rocm_is_no_all_clear(project, files):
    assert "holds nothing to lint" in project.refused("lint", written(project, Tarball(files)))


def test_arch_package_tells_its_relations(project):
    info = "pkgname = a\npkgver = 1:6.1.0-2\ndepend = b=1:6.1.0-2\nconflict = c\nprovides = d=6\n"
    info += "optdepend = e: for more\n"
    artifact = read_artifact(written(project, Tarball({".PKGINFO": info, "opt/a": "a"}, top="")))
    assert artifact.origin == Origin("a", "6.1.0", "2", ("b=1:6.1.0-2",), ("c",), ("d=6",), ("e",))
    assert [entry.path for entry in artifact.entries] == ["/opt", "/opt/a"]


def test_rpm_tells_its_relations(project):
    def relation(tags, name, version):
        flags = 8 if version else 0
        values = [(STRINGS, [name]), (STRINGS, [version]), (INT32, [flags])]
        return dict(zip(tags, values, strict=True))

    requires = relation((1049, 1050, 1048), "b", "6.1.0-2")
    conflicts = relation((1054, 1055, 1053), "c", "")
    provides = relation((1047, 1113, 1112), "d", "6")
    suggests = relation((5049, 5050, 5051), "e", "6")
    rpm = Rpm("a", version="6.1.0", build="2", tags=requires | conflicts | provides | suggests)
    origin = read_artifact(written(project, rpm)).origin
    assert origin == Origin("a", "6.1.0", "2", ("b=6.1.0-2",), ("c",), ("d=6",), ("e",))


def test_deb_tells_its_relations(project):
    fields = {"Depends": "b (= 6.1.0-2)", "Conflicts": "c", "Provides": "d (= 6)"}
    deb = Deb("a", version="6.1.0", build="2", fields=fields)
    origin = read_artifact(written(project, deb)).origin
    assert origin == Origin("a", "6.1.0", "2", ("b=6.1.0-2",), ("c",), ("d=6",))
