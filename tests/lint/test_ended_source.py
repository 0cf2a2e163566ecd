"""A recipe that still looks for new releases on the host that AMD left after 7.14."""

import json

import pytest

from rocmpack.recipe.parse import built_in_text, parse_recipe, shipped_names
from rocmpack.system.release import Release
from rpmkit import Rpm, publish

OLD_HOST = "https://repo.amd.com/rocm"
RPMS = f'url = "{OLD_HOST}/packages-multi-arch/rhel9/x86_64"\nrpms = ["amdrocm-core-sdk{{series}}"]'
DEBS = f'url = "{OLD_HOST}/packages-multi-arch/ubuntu2404"\ndebs = ["amdrocm-core-sdk{{series}}"]'
TARBALL = (
    f'url = "{OLD_HOST}/tarball-multi-arch/"\n'
    'tarballs = ["therock-dist-linux-{family}-{version}.tar.gz"]'
)


def write_recipe(project, sources):
    project.recipe_file.parent.mkdir(exist_ok=True)
    project.recipe_file.write_text(f'name = "trial-bin"\nmaintainer = "M"\n{sources}\n')


def warnings_of(project):
    return [finding for finding in project.report("lint") if finding["rule"] == "ended-source"]


@pytest.mark.parametrize(("form", "source"), [("rpm", RPMS), ("deb", DEBS), ("tarball", TARBALL)])
def test_lines_to_add_give_the_built_in_source_and_end_the_warning(project, form, source):
    old = f'[[source]]\nreleases = ">=7.14"\n{source}'
    write_recipe(project, old)
    [warning] = warnings_of(project)
    cause, _, lines = warning["message"].partition("\n")
    assert "ends at 7.14" in cause

    write_recipe(project, f"{lines}\n{old}")
    assert warnings_of(project) == []
    added = parse_recipe(project.recipe_file.read_bytes(), "mine").source_for(Release(10, 1))
    built_in = parse_recipe(built_in_text(form).encode(), form).source_for(Release(10, 1))
    assert added.url == built_in.url
    assert added.roots == built_in.roots
    assert added.fingerprint == built_in.fingerprint


def test_source_that_is_meant_to_end_gives_no_warning(project):
    write_recipe(project, f'[source]\nreleases = "==7.14.*"\n{RPMS}')
    assert warnings_of(project) == []


@pytest.mark.parametrize("shipped", shipped_names())
def test_shipped_recipe_gives_no_warning(project, shipped):
    project.run("init", "--like", shipped)
    assert warnings_of(project) == []


def test_outdated_looks_where_amd_went_and_warns_even_when_quiet(project):
    old = f'[[source]]\nreleases = ">=7.14"\n{RPMS}\nunsigned = true\n[[source]]'
    project.bump({})
    project.recipe_file.write_text(project.recipe_file.read_text().replace("[source]", old))
    assert "ends at 7.14" in project.refused("outdated")

    sdk = Rpm("amdrocm-core-sdk10.1", version="10.1.0")
    publish(project.mirror / "rocm/core/packages/rhel9/x86_64", [sdk])
    done = project.run("outdated", "--quiet", "--format", "json", status=1)
    assert "stable.repo.amd.com" in done.stderr
    assert json.loads(done.stdout)["newer"] == ["10.1.0"]
    assert "ends at 7.14" in json.loads(done.stdout)["warnings"][0]
