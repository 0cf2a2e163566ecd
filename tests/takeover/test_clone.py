"""A recipe that travels in an AUR clone, and comes back from it."""

import tomllib

from rocmpack.recipe.parse import parse_recipe
from rocmpack.recipe.precedence import at_release
from rocmpack.recipe.schema import in_force
from rocmpack.recipe.standalone import standalone_text
from rocmpack.system.release import Release

BASE = """\
name = "base"
extends = "builtin:deb"
accounted_scripts = []

[[file]]
releases = "<7"
path = "/etc/a"
source = "files/a"

[[file]]
path = "bin/"
source = "../tools/b"

[[package]]
name = "{stem}-{gpu}"
per = "family"
"""
HEIR = """\
name = "heir"
extends = "base"

[[file]]
releases = ">=6.2"
path = "/etc/a"
text = "own"

[[package]]
name = "{stem}-blas"
libraries = ["librocblas.so"]
"""
FILES = {"recipes/files/a": "a", "tools/b": "b"}
FLAT = {"recipes/files/a": "a-1", "tools/b": "b-1"}


def reader(texts):
    return lambda path, _limit: texts[path].encode()


def meaning(text, files, release):
    recipe = at_release(parse_recipe(text.encode(), "it", reader(files)), release)
    contents = {file.path: file.content for file in in_force(recipe.file, release)}
    claims = [claim.name for claim in recipe.package]
    return contents, claims, recipe.accounted_scripts, recipe.source_for(release).url


def test_recipe_with_a_base_means_the_same_alone():
    repository = FILES | {"recipes/base.toml": BASE, "recipes/heir.toml": HEIR}
    alone = standalone_text("heir", reader(repository), FLAT)
    clone = {f"recipes/{FLAT[path]}": text for path, text in FILES.items()}
    assert tomllib.loads(alone)["extends"] == "builtin:deb"
    for release, text in ((Release(6, 1), b"a"), (Release(6, 2), b"own")):
        assert meaning(alone, clone, release) == meaning(HEIR, repository, release)
        assert meaning(alone, clone, release)[0] == {"/etc/a": text, "bin/b": b"b"}
