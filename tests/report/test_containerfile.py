"""The lines that `stage` prints for a Containerfile."""

import pytest

from rpmkit import executable, library, program
from support.project import FORMATS

pytestmark = pytest.mark.usefixtures("gcc")


def installs(project, package):
    """The packages that the line for Debian installs."""
    lines = project.run("stage", package, "--package", package).stdout.splitlines()
    assert "# Debian" in lines
    return set(lines[lines.index("# Debian") + 1].partition("recommends ")[2].split())


@pytest.mark.parametrize("archive_format", FORMATS)
def test_linked_and_opened_libraries_get_debians_names(project, archive_format):
    hsa = library("libroca.so.1", ["libdrm.so.2"], opens=["libnuma.so"])
    project.bump_as(archive_format, {"lib/libroca.so.1": hsa})
    assert installs(project, project.name) >= {"libdrm2", "libnuma1"}


def test_only_the_staged_packages_count(project):
    claim = '[[package]]\nname = "tool-bin"\npaths = ["bin/tool"]'
    files = {"bin/tool": program(["libelf.so.1"]), "bin/other": program(["libz.so.1"])}
    project.bump(files, tables=claim)
    assert "libelf1" not in installs(project, project.name)
    assert "libelf1" in installs(project, "tool-bin")


@pytest.mark.parametrize(
    ("target", "line"),
    [("root", "COPY root/ /"), ("a b.tar", 'ADD ["a b.tar", "/"]')],
)
def test_target_is_one_operand(project, target, line):
    project.bump({})
    assert line in project.run("stage", target).stdout.splitlines()


def test_prefix_of_its_own_is_staged_there_with_its_modules_settings(project):
    top = 'maintainer = "M <m@example.invalid>"\nprefix = "/opt/releases/{version}"'
    project.bump({"share/a": "a", "bin/tool": program()}, top=top)
    lines = project.run("stage", "root").stdout.splitlines()
    assert (project.root / "root/opt/releases/6.1.0/bin/tool").is_file()
    assert not (project.root / "root/opt/rocm").exists()
    assert "ENV ROCM_PATH=/opt/releases/6.1.0" in lines
    assert "ENV PATH=/opt/releases/6.1.0/bin${PATH:+:$PATH}" in lines
    assert "RUN ldconfig" not in lines

    (project.root / "root/opt/releases/6.1.0/share/old").mkdir()
    assert "share/old" in project.refused("stage", "root")


def test_compiler_and_headers_bring_what_they_need_of_the_distro(project):
    files = {
        "bin/hipcc": executable("#!/usr/bin/perl\n"),
        "include/hsa/hsa.h": "#include <libdrm/amdgpu.h>\n",
    }
    project.bump_tarball(files)
    assert "perl" in installs(project, project.name)
    assert "libdrm-dev" not in installs(project, project.name)
    assert "libdrm-dev" in installs(project, "trial-devel-bin")
    assert "g++" in project.run("stage", "root").stdout
