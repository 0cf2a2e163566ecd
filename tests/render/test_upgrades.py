"""Users of one published version upgrade to a later one, with the real pacman and dnf."""

import shutil
from pathlib import Path

import pytest

from support import hosts, tools
from support.building import spec_says, srcinfo
from support.publishing import GPUS, MERGED, SPLIT, TOOLS, Packager, amds_rpms, claim, kernel

pytestmark = pytest.mark.usefixtures("gcc")

both = pytest.mark.parametrize("kind", ["arch", pytest.param("rpm", marks=pytest.mark.slow)])
DEVEL = {"arch": "trial-devel-bin", "rpm": "trial-bin-devel"}
HEADER = "/opt/rocm/include/rocblas/rocblas.h"
PROFILE = "etc/profile.d/trial-bin.sh"
SEPARATE = SPLIT + "separate = true\n"


@pytest.fixture
def packager(project):
    return Packager(project)


def gpus_on(host):
    files = host.files()
    return {gpu for gpu in GPUS if kernel(gpu) in files}


def dependant(kind, directory, *needs):
    if kind == "arch":
        return hosts.arch_package(directory, "application", depends=needs)
    return hosts.rpm_packages(directory, {"application": {"requires": needs}})[0]


@both
def test_user_of_a_merged_package_keeps_its_files_and_its_dependants(packager, kind, work):
    packager.publish()
    host = hosts.HOSTS[kind](work / "host")
    host.offer(*packager.packages(kind), dependant(kind, work / "other", DEVEL[kind]))
    host.install("application")
    packager.publish(MERGED)
    packager.upgrade(kind, host)
    assert host.names() == {"trial-bin", "application"}
    assert HEADER in host.files()


@both
def test_user_of_a_package_that_is_split_by_gpu_keeps_every_kernel(packager, kind):
    packager.publish()
    host = packager.user(kind, "trial-bin")
    packager.publish(SPLIT, "6.2")
    packager.upgrade(kind, host)
    assert gpus_on(host) == set(GPUS)
    assert "trial-all-gpus-bin" in host.names()
    assert HEADER not in host.files()


@both
def test_user_of_a_dropped_gpu_upgrades_and_is_told_even_after_skipping_a_version(packager, kind):
    packager.publish(SPLIT)
    host = packager.user(kind, "trial-gfx900-bin", "trial-gfx110x-bin")
    packager.publish(SPLIT, "6.2", gpus=GPUS[1:])
    packager.publish(SPLIT, "6.3", gpus=GPUS[1:])
    said = packager.upgrade(kind, host)
    assert host.versions() == {"trial-bin": "6.3.0-1", "trial-gfx110x-bin": "6.3.0-1"}
    assert "trial-gfx900-bin has ended" in said
    assert "no longer has kernels for gfx900." in said


@both
def test_second_loss_is_told_too(packager, kind):
    packager.publish()
    packager.publish(release="6.2", gpus=GPUS[1:])
    host = packager.user(kind, "trial-bin")
    packager.publish(release="6.3", gpus=GPUS[2:])
    assert "gfx942" in packager.upgrade(kind, host)


@both
def test_user_who_skips_a_split_and_its_division_keeps_every_kernel(packager, kind):
    packager.publish()
    host = packager.user(kind, "trial-bin")
    packager.publish('[[package]]\nname = "cdna-bin"\ngfx = ["gfx942"]\n')
    packager.publish(SPLIT)
    packager.upgrade(kind, host)
    assert gpus_on(host) == set(GPUS)


def test_loss_is_not_told_to_those_who_are_past_it(packager):
    packager.publish()
    packager.publish(release="6.2", gpus=GPUS[1:])
    script = packager.project.out / "trial-bin.install"
    assert "gfx900" in hosts.said_by_script(script, "post_upgrade", "6.2.0-1", "6.1.0-1")
    assert hosts.said_by_script(script, "post_upgrade", "6.2.0-2", "6.2.0-1") == ""
    assert hosts.said_by_script(script, "post_install", "6.2.0-1") == ""
    tools.run("shellcheck", "--shell=sh", script)


@both
def test_host_as_a_dependency_brings_every_gpu(packager, kind, work):
    packager.publish(SPLIT)
    need = {"arch": "rocblas", "rpm": "librocblas.so.4()(64bit)"}[kind]
    host = hosts.HOSTS[kind](work / "host")
    host.offer(*packager.packages(kind), dependant(kind, work / "other", need))
    host.install("application")
    assert gpus_on(host) == set(GPUS)


@both
def test_user_who_names_one_family_has_and_keeps_just_that(packager, kind):
    packager.publish()
    packager.publish(SPLIT)
    host = packager.user(kind, "trial-bin", DEVEL[kind], "trial-gfx110x-bin")
    assert gpus_on(host) == {"gfx1100", "gfx1101"}
    packager.publish(SPLIT + MERGED, "6.2", gpus=(*GPUS, "gfx1201"))
    packager.upgrade(kind, host)
    assert host.names() == {"trial-bin", "trial-gfx110x-bin"}


@both
def test_user_of_a_renamed_recipe_moves_to_the_same_set(packager, kind):
    packager.publish(SPLIT)
    host = packager.user(kind, "trial-gfx94x-bin")
    packager.rename("other-bin")
    packager.publish(SPLIT)
    packager.upgrade(kind, host)
    assert host.names() == {"other-bin", "other-gfx94x-bin"}


@both
def test_user_who_skips_two_splits_gets_the_parts_of_both(packager, kind):
    packager.publish()
    host = packager.user(kind, "trial-bin")
    packager.publish(claim("a-bin", "alpha"))
    packager.publish(claim("a-bin", "alpha") + claim("b-bin", "beta"))
    packager.upgrade(kind, host)
    assert host.names() == {"trial-bin", "a-bin", "b-bin"}


def test_pacman_follows_a_package_that_is_merged_into_one_that_is_split(packager):
    packager.publish(
        claim("a-bin", "alpha") + claim("b-bin", "beta", "gamma"), tools=["alpha", "beta", "gamma"]
    )
    host = packager.user("arch", "a-bin", "b-bin")
    packager.publish(claim("b-bin", "alpha", "beta") + claim("c-bin", "gamma"))
    packager.upgrade("arch", host)
    assert host.names() == {"b-bin", "c-bin"}


@pytest.mark.parametrize("uses_git", [True, False])
def test_trial_leaves_no_trace(project, uses_git):
    packager = Packager(project, uses_git)
    packager.publish()
    project.publish(*amds_rpms("6.2", GPUS, TOOLS), release="6.2")
    project.run("bump", "6.2")
    plain = (project.out / ".SRCINFO").read_text()
    packager.try_out(MERGED + claim("extra-bin", "alpha"))
    assert srcinfo(project)["trial-bin"]["replaces"]
    packager.try_out("")
    assert (project.out / ".SRCINFO").read_text() == plain
    assert "earlier" not in project.pins


def test_render_after_a_commit_changes_nothing(packager):
    packager.publish()
    packager.publish(SPLIT + MERGED, "6.2", gpus=GPUS[1:])
    packager.project.run("render")
    assert packager.project.git("status", "--porcelain") == ""
    assert packager.project.pins["earlier"][1] == {
        "name": "trial-devel-bin",
        "rpm_name": "trial-bin-devel",
        "version": "6.1.0-1",
        "holders": ["trial-bin"],
    }


def test_aur_helper_that_installs_only_what_it_had_is_not_stopped_and_is_told(packager):
    packager.publish(claim("{stem}-tools-bin", "alpha"))
    host = packager.user("arch", "trial-devel-bin", "trial-tools-bin")
    packager.publish(MERGED + claim("{stem}-utils-bin", "alpha"))
    host.install_files(tools.by_name(packager.packages("arch"))["trial-bin"])
    assert host.names() == {"trial-bin"}
    script = packager.project.out / "trial-bin.install"
    said = hosts.said_by_script(script, "post_upgrade", "6.1.0-2", "6.1.0-1")
    assert said == "If you had trial-tools-bin, see that you have trial-utils-bin too.\n"


def test_admins_edit_in_etc_outlasts_an_upgrade(packager):
    packager.publish()
    host = packager.user("arch", "trial-bin")
    (host.root / PROFILE).write_text("edited\n")
    packager.publish(SPLIT, "6.2")
    packager.upgrade("arch", host)
    assert (host.root / PROFILE).read_text() == "edited\n"


def test_hand_written_package_counts_as_published(packager, work):
    host = hosts.PacmanHost(work / "host")
    files = {HEADER: b"", kernel("gfx900"): b""}
    host.offer(hosts.arch_package(work / "old", "old-bin", "6.0.2-3", files))
    host.install("old-bin")
    packager.publish(SPLIT + '[follows]\nversion = "6.0.2-3"\npackages = ["old-bin"]')
    packager.upgrade("arch", host)
    assert "old-bin" not in host.names()
    assert {HEADER, *map(kernel, GPUS)} <= host.files().keys()


def test_package_that_only_the_first_release_made_is_carried_over(project, work):
    shutil.copytree(
        Path(__file__).parents[1] / "released/format-1", project.root, dirs_exist_ok=True
    )
    project.name = "slim-bin"
    old = srcinfo(project)["base"]
    version = f"{old['pkgver'][0]}-{old['pkgrel'][0]}"
    host = hosts.PacmanHost(work / "host")
    host.offer(
        hosts.arch_package(work / "old", "slim-bin", version),
        hosts.arch_package(
            work / "old", "slim-devel-bin", version, depends=[f"slim-bin={version}"]
        ),
    )
    host.install("slim-devel-bin")
    project.run("render", "--recipe", "slim-bin")
    project.run("render", "--recipe", "slim-bin", "--next-release")
    host.offer(*hosts.packed(project, work / "new"))
    host.upgrade()
    assert host.names() == {"slim-bin"}
    assert spec_says(project, "OBSOLETENEVRS") == {"slim-bin": ["slim-bin-devel < 6.1.0-2"]}


@pytest.mark.parametrize("moved", ["", "share/alpha"], ids=["as they are", "files move"])
def test_aur_helper_upgrades_separate_builds_one_after_another(packager, moved):
    """Devel provides rocblas here, and the host has its files too."""
    packager.top = 'provides_in = "devel"'
    tables = SEPARATE + "[devel]\nseparate = true\n"
    rule = f'[[rule]]\npaths = ["{moved}"]\nrole = "devel"\n'
    packager.publish(tables + rule if moved else tables)
    had = ["trial-bin", "trial-devel-bin", "trial-gfx110x-bin"]
    host = packager.user("arch", *had)
    packager.publish(tables, "6.2")
    packages = tools.by_name(packager.packages("arch"))
    for name in had:
        host.install_files(packages[name])
        assert moved or host.names() == set(had)
    assert host.versions() == dict.fromkeys(had, "6.2.0-1")


def test_aur_helper_is_not_stopped_by_a_package_that_has_left_the_hosts_build(packager):
    packager.publish(SPLIT)
    had = ["trial-bin", "trial-gfx110x-bin"]
    host = packager.user("arch", *had)
    packager.publish(SEPARATE, "6.2")
    packages = tools.by_name(packager.packages("arch"))
    for name in had:
        host.install_files(packages[name])
    assert host.versions() == dict.fromkeys(had, "6.2.0-1")
    packager.publish(SEPARATE, "6.3")
    assert len(packager.project.pins["earlier"]) == 4  # three families, and all GPUs


@pytest.mark.slow
def test_separate_rpms_still_bring_kernels(packager):
    packager.publish(SEPARATE, gpus=GPUS[:2])
    assert gpus_on(packager.user("rpm", "trial-bin")) == set(GPUS[:2])


def test_separate_host_names_the_package_for_the_machines_gpu(packager, work):
    packager.publish(SEPARATE)
    for node, version in enumerate((0, 110001)):
        (work / f"nodes/{node}").mkdir(parents=True)
        (work / f"nodes/{node}/properties").write_text(
            f"simd_count 1\ngfx_target_version {version}\n"
        )
    script = work / "trial-bin.install"
    text = (packager.project.out / script.name).read_text()
    script.write_text(text.replace("/sys/class/kfd/kfd/topology", str(work)))
    said = hosts.said_by_script(script, "post_install", "6.1.0-1").splitlines()
    assert said[1:] == ["This machine has gfx1101: install trial-gfx110x-bin."]
    tools.run("shellcheck", "--shell=sh", script)


@pytest.mark.parametrize(
    ("before", "is_error"), [("", True), (SPLIT, False)], ids=["at once", "in two steps"]
)
def test_kernels_may_not_leave_the_arch_host_for_separate_builds(packager, before, is_error):
    packager.publish()
    packager.publish(before)
    packager.project.write_recipe(["all"], SEPARATE)
    packager.project.run("render", "--next-release", status=None)
    assert (("kernels-leave-host", "trial-bin") in packager.project.findings()) == is_error


def test_name_of_another_repack_is_a_finding(packager):
    packager.project.name = "rocm-bin"
    packager.publish(SPLIT)
    taken = {name for rule, name in packager.project.findings() if rule == "taken-package-name"}
    assert taken == {"rocm-gfx110x-bin"}


def test_package_for_all_gpus_claims_no_licence_that_needs_a_text(packager):
    packager.publish(SPLIT)
    assert srcinfo(packager.project)["trial-all-gpus-bin"]["license"] == ["Unlicense"]
