"""Installing on a machine that has the distro's ROCm, or AMD's, with the real pacman and dnf."""

import pytest

from rpmkit import Rpm, executable, library, link
from support import hosts
from support.building import spec_says, srcinfo
from support.project import LICENCE, Project
from tarkit import Tarball

HIP = "libamdhip64.so.6"
BLAS = "librocblas.so.4"
LLVM = "lib/llvm/lib/libLLVM.so.22"


def files():
    sonames = (HIP, BLAS, "libhsa-runtime64.so.1", "libamd_comgr.so.2", "librocm-core.so.1")
    return {f"lib/{soname}": library(soname) for soname in sonames} | {
        LLVM: library("libLLVM.so.22"),
        "lib/llvm/bin/amdclang": executable("#!/bin/sh\n"),
        "lib/llvm/bin/ld.lld": executable("#!/bin/sh\n"),
        "llvm": link("lib/llvm"),
        "amdgcn/bitcode/ocml.bc": "",
        "bin/rocminfo": executable("#!/bin/sh\n"),
        "include/hip/hip_runtime.h": "",
        "include/rocblas/rocblas.h": "",
        "include/rocprim/rocprim.hpp": "",
        "share/doc/rocprim/LICENSE.txt": "licence\n",
        **LICENCE,
    }


@pytest.fixture(scope="module")
def repacks(tmp_path_factory):
    """Projects for 6.1 and 10.1."""
    classic = Project(tmp_path_factory.mktemp("classic"))
    classic.bump(Rpm("rocm-core", files()), status=None)
    modern = Project(tmp_path_factory.mktemp("modern"))
    prefix = "/opt/rocm/core-10.1"
    modern.publish(
        Rpm("amdrocm-runtime10.1", files(), version="10.1.0", prefix=prefix), release="10.1"
    )
    modern.write_recipe(["amdrocm-runtime10.1"])
    modern.run("bump", "10.1", status=None)
    return {"6.1": classic, "10.1": modern}


@pytest.fixture(scope="module")
def rpms(repacks):
    return {
        release: hosts.built(project, "rpm", project.base / "built")
        for release, project in repacks.items()
    }


def arch_host(work, packages):
    host = hosts.PacmanHost(work / "host")
    host.offer(*(hosts.arch_package(work / "arch", name, **own) for name, own in packages.items()))
    host.install(*packages)
    return host


def swap(host, packages, *names):
    host.offer(*packages)
    assert host.install(*names, check=False).returncode == 1
    host.install(*names, swapping=True)


def test_pacman_replaces_archs_split_llvm_and_keeps_its_dependants(repacks, work):
    version = "2:7.2.4-3"
    host = arch_host(
        work,
        {
            "rocm-llvm-libs": {"version": version, "files": {f"/opt/rocm/{LLVM}": b""}},
            "rocm-llvm": {"version": version, "depends": ["rocm-llvm-libs"]},
            "rocm-llvm-headers": {"version": version, "depends": [f"rocm-llvm={version}"]},
            "application": {"depends": ["rocm-llvm", "rocm-llvm-libs"]},
        },
    )
    swap(host, hosts.packed(repacks["6.1"], work / "ours"), "trial-bin")
    assert host.names() == {"trial-bin", "application"}


@pytest.mark.parametrize("version", ["6.0.2-1", "6.1.0-1", "7.2.4-2"])
def test_pacman_replaces_a_package_whose_name_only_devel_provides(repacks, work, version):
    theirs = {"/opt/rocm/share/doc/rocprim/LICENSE.txt": b""}
    host = arch_host(work, {"rocprim": {"version": version, "files": theirs}})
    swap(host, hosts.packed(repacks["6.1"], work / "ours"), "trial-bin")
    host.install("trial-devel-bin")
    assert host.names() == {"trial-bin", "trial-devel-bin"}


def test_metas_are_provided_from_any_source_if_their_members_are_there(project, gcc):
    project.bump_tarball(Tarball(files()), status=None)
    provided = {entry.partition("=")[0] for entry in srcinfo(project)["trial-bin"]["provides"]}
    assert {"rocm-language-runtime", "rocm-hip-runtime"} <= provided
    assert "rocm-hip-libraries" not in provided


def test_prefix_of_its_own_has_no_provides_and_no_conflicts(project, gcc):
    project.bump(files(), top='prefix = "/opt/rocm-releases/{version}"', status=None)
    for package in srcinfo(project).values():
        assert package["provides"] == package["conflicts"] == []
    assert not any(spec_says(project, "CONFLICTNEVRS").values())
    assert "%pretrans" not in (project.out / "trial-bin.spec").read_text()


def dnf_host(work, packages):
    host = hosts.DnfHost(work / "host")
    host.offer(*hosts.rpm_packages(work / "theirs", packages))
    host.install(*packages)
    return host


@pytest.mark.slow
def test_dnf_swaps_fedoras_rocm_and_keeps_its_dependants(rpms, work):
    host = dnf_host(
        work,
        {
            "rocm-runtime": {"version": "6.4.1"},
            "rocm-hip": {"version": "6.4.1", "provides": [f"{HIP}()(64bit)"]},
            "rocm-hip-devel": {"version": "6.4.1", "requires": ["rocm-hip(x86-64) = 6.4.1-1"]},
            "by-soname": {"requires": [f"{HIP}()(64bit)"]},
            "by-name": {"requires": ["rocm-hip >= 6.0", "rocm-hip-devel"]},
        },
    )
    swap(host, rpms["6.1"], "trial-bin")
    assert host.names() == {"trial-bin", "trial-bin-devel", "by-soname", "by-name"}


def amds(tree, links, core, runtime):
    """As its scripts do, the first package makes links through /etc/alternatives."""
    make = ['posix.mkdir("/etc/alternatives")']
    for number, (path, target) in enumerate(links.items()):
        make.append(f'posix.symlink("{target}", "/etc/alternatives/{number}")')
        make.append(f'posix.symlink("/etc/alternatives/{number}", "{path}")')
    paths = [*links, *(f"/etc/alternatives/{number}" for number in range(len(links)))]
    if "core-" in tree:  # and one that leads straight there, as people make by hand
        make.append(f'posix.symlink("{tree}/bin", "/opt/rocm/bin")')
    remove = [f'posix.unlink("{path}")' for path in paths]
    scripts = {"post": "\n".join(make), "postun": "\n".join(remove)}
    contents = {tree: None, f"{tree}/lib": None, f"{tree}/lib/{HIP}": b"theirs"}
    contents[f"{tree}/lib/libgone.so"] = b""
    return {
        core: {"files": {tree: None}, "scripts": scripts},
        runtime: {"files": contents, "requires": [core]},
        "amds-extra": {"requires": [core]},
        "application": {"requires": [f"({runtime} or hip-runtime-amd)"]},
    }


def classic(release, suffix=""):
    tree = f"/opt/rocm-{release}"
    return amds(tree, {"/opt/rocm": tree}, f"rocm-core{suffix}", f"hip-runtime-amd{suffix}")


def modern(series):
    tree = f"/opt/rocm/core-{series}"
    links = {"/opt/rocm/core": tree} | {
        f"/opt/rocm/{name}": f"{tree}/{name}" for name in ("lib", "llvm")
    }
    return amds(tree, links, f"amdrocm-core{series}", f"amdrocm-runtime{series}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("6.1", classic("6.1.0")),
        ("6.1", modern("7.14")),
        ("10.1", classic("6.4.1", suffix="6.4.1")),
        ("10.1", modern("10.1")),
    ],
)
def test_dnf_swaps_amds_rpms_of_any_release_for_a_whole_tree(rpms, work, ours, theirs):
    host = dnf_host(work, theirs)
    assert "-> /etc/alternatives/0" in host.files().values()
    swap(host, rpms[ours], "trial-bin")
    assert host.names() == {"trial-bin", "application"}

    fresh = hosts.DnfHost(work / "fresh")
    fresh.offer(*rpms[ours])
    fresh.install("trial-bin")
    found, expected = host.files(), fresh.files()
    del found["/etc/ld.so.cache"], expected["/etc/ld.so.cache"]
    assert found == expected
