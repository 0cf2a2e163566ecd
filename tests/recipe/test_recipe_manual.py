import re
import tomllib

import pytest
from msgspec import structs

from debkit import Deb
from rocmpack.recipe import schema
from rocmpack.recipe.document import read_document
from support.needing import CHECKOUT
from support.project import LICENCE
from support.signing import publish_signed_debs
from tarkit import Tarball

MANUAL = (CHECKOUT / "docs/recipes.md").read_text()
EXAMPLES = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)


def kinds_of(table):
    for kind in table.__subclasses__():
        yield kind
        yield from kinds_of(kind)


def test_manual_has_every_key():
    keys = set()
    for table in kinds_of(schema.Table):
        keys |= {field.encode_name for field in structs.fields(table)}
    documented = set(re.findall(r"(?:^|[`\[]|or )(\w+)(?:[`\]]| = )", MANUAL, re.MULTILINE))
    assert sorted(key for key in keys - documented if not key.startswith("_")) == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split()[0])
def test_example_has_the_shape_of_a_recipe(example):
    text = example if example.startswith("name") else f'name = "example"\n{example}'
    assert len(read_document(text.encode(), "the example")) > 1


def example(heading):
    return re.search(rf"### {heading}\n.*?```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


def bumped(project, text):
    name = tomllib.loads(text)["name"]
    project.name = name
    project.recipe_file.parent.mkdir()
    project.recipe_file.write_text(text)
    project.run("bump", "10.1")


def downloads(project):
    found = {}
    for srcinfo in project.root.glob("out/*/.SRCINFO"):
        found[srcinfo.parent.name] = re.findall(r"source = https://.*/(.*)", srcinfo.read_text())
    return found


def test_example_of_separate_builds(project):
    fields = {"version": "10.1.0", "build": "3", "prefix": "/opt/rocm/core-10.1"}
    kernels = {"lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat": "kernels"}
    debs = [
        Deb("amdrocm-blas10.1", LICENCE | {"share/a": "a"}, **fields),
        Deb("amdrocm-blas10.1-gfx1100", kernels, **fields),
        Deb("amdrocm-blas-dev10.1", {"include/rocblas/rocblas.h": ""}, **fields),
    ]
    sdk = Deb("amdrocm-core-sdk10.1", depends=[deb.name for deb in debs], **fields)
    publish_signed_debs(project, "rocm/core/packages/ubuntu2404", [*debs, sdk])
    bumped(project, example("Separate builds"))
    assert downloads(project)["my-rocm-gfx110x-bin"] == [debs[1].filename]
    assert downloads(project)["my-rocm-devel-bin"] == [debs[2].filename]


def test_example_of_an_add_on(project):
    project.publish_tarballs(Tarball(LICENCE | {"share/a": "a"}, version="10.1.0"))
    add_on = project.mirror / "rocm/migraphx/tarball/amdrocm10-migraphx-2.19.0.tar.gz"
    add_on.parent.mkdir(parents=True)
    add_on.write_bytes(Tarball({"share/migraphx/a": "a", "lib/b": "b"}).content())
    bumped(project, example("Add-ons"))
    assert downloads(project)["my-rocm-extras-bin"] == [add_on.name]
    assert add_on.name not in downloads(project)["my-rocm-bin"]


def test_example_of_a_prefix(project):
    project.publish_tarballs(Tarball(LICENCE | {"share/a": "a"}, version="10.1.0"))
    bumped(project, example("A prefix of its own"))
    assert project.staged()["/opt/rocm-releases/10.1.0/share/a"] == b"a"
