import pytest

from rpmkit import Rpm
from support.project import URL, of_release, snapshot

WAIVER = '[[waiver]]\nrule = "{rule}"\nsubjects = ["a"]\n{reason}'
TARBALLS = '[[source]]\nurl = "https://host/a"\ntarballs = ["{name}"]\n'


def top(text):
    return {"top": text}


def tables(text):
    return {"tables": text}


def waiver(rule="unresolved-soname", reason='reason = "r"'):
    return tables(WAIVER.format(rule=rule, reason=reason))


def package(keys):
    return tables(f"[[package]]\n{keys}")


# A recipe's part, the cause that is named, and the next step.
MISTAKES = [
    (top('maintaner = "M"'), "unknown key maintaner", "did you mean maintainer?"),
    (top('Maintainer = "M"'), "unknown key Maintainer", "did you mean maintainer?"),
    (top('patch = "a"'), "unknown key patch", "[[edit]]"),
    (top('conflicts = ["a"]'), "unknown key conflicts", "[arch] or [rpm]"),
    (top('depends = ["a"]'), "unknown key depends", "belongs in [arch]"),
    (top('pkgdesc = "a"'), "unknown key pkgdesc", "use description"),
    (top('license = ["MIT"]'), "unknown key license", "did you mean licences?"),
    (top("colour = 1"), "unknown key colour", "the keys there are name, source"),
    (tables('[arch]\nrequires = ["a"]'), "unknown key requires in arch", "belongs in [rpm]"),
    (tables('[arch]\nformats = ["arch"]'), "unknown key formats", "above the first table"),
    (tables('[devel]\narch.depend = ["a"]'), "in devel.arch", "did you mean depends?"),
    ({"source": "skips = []"}, "unknown key skips in source[0]", "did you mean skip?"),
    (top("epoch = 'one'"), "expected int, got str in epoch", "a whole number"),
    (top('licences = "MIT"'), "got str in licences", "write a list"),
    (top("epoch ="), "not valid TOML", "line 2"),
    (top("epoch =\xa01"), "not valid TOML", "goes on with '\\xa01'"),
    (top("<<<<<<< HEAD\nepoch = 1\n=======\n>>>>>>> b"), "merge conflict", "keep one side"),
    (top('description = "a\\u001b[2J"'), "control character", "remove it"),
    (top('formats = ["deb"]'), "'deb'", '["arch"], ["rpm"] or both'),
    (top("formats = []"), "in formats", '["arch"], ["rpm"] or both'),
    (top('licences = ["custom:AMD"]'), "not an SPDX expression", "LicenseRef"),
    ({"url": "https://host/$(id)"}, "not a usable URL", "{release}"),
    ({"url": "https://repo.radeon.com/rocm/rhel9/latest/main"}, "every release", "bump latest"),
    ({"source": 'releases = "6.1 to 6.2"'}, "not a range of releases", ">=6.0,<6.2"),
    ({"source": 'debs = ["a"]'}, "names rpms and debs", "one of rpms, debs and tarballs"),
    ({"rpms": []}, "nothing to download", "one of rpms, debs and tarballs"),
    ({"source": 'suite = "jammy"'}, "has no suite", "list debs"),
    (tables('[[rule]]\npaths = ["a"]\nrole = "dev"'), "'dev'", "runtime, devel or drop"),
    (tables('[[rule]]\npaths = [""]\nrole = "drop"'), "a pattern is empty", "remove it"),
    (tables('[keep]\npaths = [" "]'), "a pattern is empty", "remove it"),
    (waiver(reason=""), "reason is missing", "add it"),
    (waiver(reason='reason = " "'), "no reason", "say why"),
    (waiver(rule="unresolvd-soname"), "no rule", "mean unresolved-soname?"),
    (tables('[slim]\ngfx = ["gfx11000"]'), "not a GPU target", "did you mean gfx1100?"),
    (tables("[slim]\nprune_libraries = true"), "no GPU is named", "gfx ="),
    (tables('[[file]]\npath = "../../x"\ntext = ""'), "not a plain path", "without . or .."),
    (tables('[[file]]\npath = "x"'), "text is missing", "or source"),
    (tables('[[edit]]\npaths = ["a"]\nreplace = ""\nwith = "b"'), "no text to", "in replace"),
    (tables('[sonames]\n"liba.so.1" = "a b"'), "not a package name", "lower-case"),
    (tables('[devel]\nname = "Dev"'), "'Dev' is not a package name", "lower-case"),
    (package('name = "-a"\npaths = ["a"]'), "'-a' is not a package name", "lower-case"),
    (package('name = "a-{gpu}"\npaths = ["a"]'), "not a package name", "with per, {gpu}"),
    (package('name = "a"'), "claims nothing", "paths, libraries, gfx or per"),
    (package('name = "a"\nper = "family"'), "one name for every GPU", "put {gpu}"),
    (package('name = "a-{gpu}"\nper = "card"'), "'card'", '"family" or "gfx"'),
    (package('name = "a"\nsources = ["migraphx"]'), "claims the source 'migraphx'", "[[source]]"),
    (tables("[devel]\nmerge = true\nseparate = true"), "both merge and separate", "to false"),
    ({"source": 'name = "extra"'}, "none chooses the release", "without a name"),
    (top('maintainers = ["A", "B"]'), "unknown key maintainers", "co_maintainers"),
    (top('follows = {version = "7.2", packages = ["a"]}'), "not a full version", "7.2.0-3"),
    (top('co_maintainers = ["B"]'), "no maintainer", "move the first"),
    (top('contributors = ["a\\u001b"]'), "control character", "remove it"),
    (top('add_to_path = ["/usr/bin"]'), "outside the prefix", "lib/llvm/bin"),
    (top('add_to_path = ["a:b"]'), "'a:b' cannot stand in add_to_path", "letters"),
    (top('prefix = "/"'), "'/' belongs to the system", "of its own"),
    (top('prefix = "/usr/"'), "'/usr' belongs to the system", "of its own"),
    (top('prefix = "/usr/local"'), "'/usr/local' belongs to the system", "of its own"),
    (top('prefix = "/lib/rocm"'), "'/lib/rocm' belongs to the system", "of its own"),
    (top('prefix = "opt/a"'), "a relative path", "of its own"),
    (top('prefix = "/opt/a/../../usr"'), "'/opt/a/../../usr' is not a plain path", "no . or .."),
    (top('prefix = "/opt/$(id) %a [b]"'), "[b]' is not a plain path", "letters"),
    (top('prefix = "/opt/{pkgver}"'), "unknown placeholder", "{version}"),
    (top('prefix = "/opt/rocm/{version}"'), "is in /opt/rocm", "of its own"),
    (tables('[arch]\ndepends = ["a b"]'), "cannot stand in arch.depends", "glibc>=2.38"),
    (tables('[arch]\nprovides = ["a>=1"]'), "cannot stand in arch.provides", "rocm={version}"),
    (tables('[arch]\nprovides = ["a={pkgver}"]'), "{pkgver}", "rocm={version}"),
    (tables('[rpm]\nrequires = ["%(id)"]'), "cannot stand in rpm.requires", "python3-pyyaml"),
    (tables('[arch]\nmessage = "a\\u001bb"'), "control character", "remove it"),
    (tables('[[conflict]]\npaths = ["a"]\nwinner = "rocblass"'), "rocblass", "mean rocblas?"),
    ({"rpms": ["rocblass"]}, "no rpm named rocblass", "did you mean rocblas?"),
    ({"source": 'unsigned = true\nskip = ["rocblass"]'}, "no rpm named rocblass", "rocblas?"),
]


@pytest.mark.parametrize(("recipe", "cause", "hint"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_mistake_is_refused_with_its_file_and_the_next_step(project, recipe, cause, hint):
    project.publish(Rpm("rocblas", {"a": "a"}))
    keys = dict(recipe)
    project.write_recipe(keys.pop("rpms", ["rocblas"]), **keys)
    message = project.refused("bump", "6.1")
    assert "recipes/trial-bin.toml" in message
    assert cause in message
    assert hint in message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (TARBALLS.format(name="../a.tar.gz"), "not the file name of a tarball"),
        (TARBALLS.format(name="a-{gpu}.tar.gz"), "not the file name of a tarball"),
        (TARBALLS.format(name="a.zip"), "not the file name of a tarball"),
        (TARBALLS.format(name="a.tar.gz") + 'fingerprint = "AB"', "would check nothing"),
        ("", "the key source is missing"),
    ],
)
def test_unusable_source_is_refused(project, source, cause):
    project.recipe_file.parent.mkdir()
    project.recipe_file.write_text(f'name = "{project.name}"\n{source}')
    assert cause in project.refused("bump", "10.1")


def test_password_in_a_url_is_refused_and_not_shown(project):
    project.write_recipe(["part"], url="https://me:hunter2@host/rocm")
    message = project.refused("bump", "6.1")
    assert "would be published" in message
    assert "hunter2" not in message


def test_recipe_as_people_save_it_gives_the_same_output(project):
    project.bump({"a": "a"})
    before = snapshot(project.root / "out"), snapshot(project.lock)
    text = project.recipe_file.read_text()
    text = text.replace(URL, URL + "/").replace("[source]", "\n\n[[source]]")
    project.recipe_file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    project.run("bump", "6.1")
    assert (snapshot(project.root / "out"), snapshot(project.lock)) == before


CLEAN = {
    "top": 'formats = ["arch"]\nlicences = ["Apache-2.0"]',
    "tables": '''
[arch]
depends = ["python-yaml"]
message = """
First
Second"""

[[rule]]
paths = ["b"]
role = "devel"
''',
}
SLOPPY = {
    "top": 'formats = ["Arch "]\nlicences = ["apache-2.0"]',
    "tables": '''
[arch]
depends = [" python-yaml "]
message = """
First\x20\x20
Second
"""

[[rule]]
paths = ["b"]
role = "Devel"
''',
}


def test_letter_case_and_stray_spaces_in_values_change_nothing(project):
    project.bump({"a": "a", "b": "b"}, **CLEAN)
    before = snapshot(project.out)
    project.write_recipe(["part"], **SLOPPY)
    text = project.recipe_file.read_text()
    project.recipe_file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    project.run("render")
    assert snapshot(project.out) == before


def test_recipe_in_utf_16_names_the_cause(project):
    project.write_recipe(["part"])
    project.recipe_file.write_bytes(project.recipe_file.read_text().encode("utf-16"))
    assert "save it as UTF-8" in project.refused("lint")


def test_rules_apply_only_to_their_releases(project):
    rule = '[[rule]]\nreleases = ">=6.9"\npaths = ["share/a"]\nrole = "devel"'
    project.write_recipe(["part"], rule)
    files = {"share/a": "a", "share/b": "b"}
    for release, is_runtime in (("6.8", True), ("6.10", False)):
        project.publish(of_release(release, "part", files), release=release)
        project.run("bump", release)
        assert ("share/a" in project.staged()) == is_runtime
