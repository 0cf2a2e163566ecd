"""What can be wrong with a recipe of the right shape. A problem is a cause and the next step."""

import re
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier

from rocmpack.messages import printable, suggestion
from rocmpack.recipe.schema import (
    LISTS,
    Claim,
    Devel,
    Recipe,
    Source,
    Wanted,
    filled,
    name_values,
    placeholders_in,
    release_values,
)
from rocmpack.system import spdx
from rocmpack.system.release import Release
from rocmpack.system.rocm import is_moving_url
from rocmpack.tree.paths import PREFIX, within

Problems = Iterator[tuple[str, str]]

MAX_PATH = 1024
PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,99}")

_ANY_RELEASE = Release(1, 0)
_URL = r"""(?x) https?://[A-Za-z0-9.:-]+
    (?:/(?: [A-Za-z0-9._~+,=@/-] | %[0-9A-F]{2} | \{(?:release|version|series)\} )*)?"""
_APT_WORD = r"[A-Za-z0-9][A-Za-z0-9._+-]*"
_TARBALL = r"(?:[A-Za-z0-9._+~-]|\{(?:release|version|series|family)\})+"
_TARBALL_SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".tar")
_FULL_VERSION = r"(?:[0-9]{1,9}:)?[A-Za-z0-9][A-Za-z0-9._+]*-[0-9]{1,9}(?:\.[0-9]+)?"

# Such a path stays text in bash, in a spec and in Tcl.
_DIRECTORY = r"[A-Za-z0-9_][A-Za-z0-9._+-]*(?:/[A-Za-z0-9_][A-Za-z0-9._+-]*)*"
_DIRECTORY_HINT = "use letters, digits and . _ + - between the slashes, and no . or .."
# First those that other packages share, then the trees that are links or no place for programs.
_SYSTEM_DIRECTORY = r"""(?x) /(?:|home|media|mnt|opt|root|srv|usr|var|var/(?:cache|lib|log|opt))
    | /usr(?:/local)?/(?:bin|etc|include|lib|lib32|lib64|libexec|local|sbin|share|src)
    | /(?:boot|dev|etc|proc|run|sys|tmp|lib|var/run|var/tmp|(?:usr/)?(?:lib64|s?bin))(?:/.*)?"""

_ARCH_NAME = r"[A-Za-z0-9_@+][A-Za-z0-9_@+.-]*"
_ARCH_VERSION = r"[A-Za-z0-9][A-Za-z0-9_+.:~-]*"
_ARCH_RELATION = rf"{_ARCH_NAME}(?:(?:[<>]=?|=){_ARCH_VERSION})?"
_RPM_NAME = r"[A-Za-z0-9_/][A-Za-z0-9_+./:()-]*"
_RPM_RELATION = rf"{_RPM_NAME}(?: ?(?:[<>]=?|=) ?[A-Za-z0-9][A-Za-z0-9_+.:~^-]*)?"
_RPM_DEPENDENCY = rf"{_RPM_RELATION}|\([A-Za-z0-9_+./:~^()<>= -]+\)"
# For each list, the form of an item and an example of it.
_FORMS = {
    ("arch", "depends"): (_ARCH_RELATION, "python-yaml or glibc>=2.38"),
    ("arch", "optdepends"): (rf"{_ARCH_RELATION}(?:: .+)?", "clinfo: list OpenCL platforms"),
    ("arch", "provides"): (rf"{_ARCH_NAME}(?:={_ARCH_VERSION})?", "rocm={version}"),
    ("arch", "conflicts"): (_ARCH_RELATION, "opencl-amd or rocm-core<7"),
    ("arch", "replaces"): (_ARCH_RELATION, "opencl-amd or rocm-core<7"),
    ("arch", "groups"): (_ARCH_NAME, "rocm"),
    ("arch", "backup"): (r".+", "etc/profile.d/rocm.sh"),
    ("rpm", "requires"): (_RPM_DEPENDENCY, "python3-pyyaml or glibc >= 2.38"),
    ("rpm", "recommends"): (_RPM_DEPENDENCY, "clinfo"),
    ("rpm", "provides"): (_RPM_RELATION, "rocm = {version}"),
    ("rpm", "conflicts"): (_RPM_DEPENDENCY, "rocm-core < 7"),
    ("rpm", "obsoletes"): (_RPM_RELATION, "old-name < {version}"),
    ("rpm", "config"): (r".+", "/etc/profile.d/rocm.sh"),
}


def problems_of(recipe: Recipe) -> Problems:
    yield from _top_level_problems(recipe)
    yield from _history_problems(recipe)
    yield from placeholder_problems(recipe, [recipe.prefix, *_contents_to_fill(recipe)])
    if recipe.prefix:
        yield from _prefix_problems(recipe)
    yield from _range_problems(recipe)
    for source in recipe.source:
        yield from _source_problems(source)
        yield from _format_problems(source)
    yield from _file_problems(recipe)
    yield from _path_problems(recipe)
    yield from _pattern_problems(recipe)
    yield from _content_problems(recipe)
    yield from _edit_problems(recipe)
    yield from _package_problems(recipe)


def _top_level_problems(recipe: Recipe) -> Problems:
    if not recipe.source:
        yield "the key source is missing", 'add a [[source]], or extends = "builtin:rpm"'
    if not recipe.main_sources:
        hint = 'add a [[source]] without a name, or extends = "builtin:rpm"'
        yield "every source has a name, so none chooses the release", hint
    for name in (recipe.name, *recipe.sonames.values()):
        yield from _name_problems(name)
    if not recipe.description:
        yield "the description is empty", "write one line, or remove the key"
    yield from _url_problems(recipe.homepage)
    for version in recipe.symbol_versions:
        if not re.fullmatch(r"(GLIBC|GLIBCXX|CXXABI|GCC)_[0-9.]+", version):
            yield f"{version!r} is not a symbol version", "write it like GLIBC_2.34"
    if recipe.slim.prune_libraries and not recipe.slim.gfx:
        yield "prune_libraries is set, but no GPU is named", 'add gfx = ["gfx90a"] to [slim]'


def _history_problems(recipe: Recipe) -> Problems:
    if recipe.co_maintainers and not recipe.maintainer:
        yield "there are co_maintainers, but no maintainer", "move the first one to maintainer"
    for person in (*recipe.maintainers, *recipe.contributors):
        if not person:
            yield "a maintainer or a contributor is empty", 'write "Name <address>", or remove it'
        yield from _text_problems(person)
    if follows := recipe.follows:
        if not re.fullmatch(_FULL_VERSION, follows.version):
            yield f"{follows.version!r} is not a full version", "write it like 7.2.0-3 or 1:7.2.0-3"
        for name in follows.packages:
            yield from _name_problems(name)


def _prefix_problems(recipe: Recipe) -> Problems:
    prefix = recipe.prefix_at(_ANY_RELEASE)
    subject = f"the prefix {recipe.prefix!r}"
    hint = 'give it a directory of its own, such as "/opt/rocm-releases/{version}"'
    if not prefix.startswith("/"):
        yield f"{subject} is a relative path", hint
    if re.fullmatch(_SYSTEM_DIRECTORY, prefix):
        yield f"{subject} belongs to the system", hint
    if not _is_plain_directory(prefix.removeprefix("/")):
        yield f"{subject} is not a plain path", _DIRECTORY_HINT
    if within(prefix, PREFIX):
        yield f"{subject} is in {PREFIX}, which a default package owns", hint


def _is_plain_directory(path: str) -> bool:
    return len(path) <= MAX_PATH and bool(re.fullmatch(_DIRECTORY, path))


def _range_problems(recipe: Recipe) -> Problems:
    for key in LISTS:
        for table in getattr(recipe, key):
            try:
                _ANY_RELEASE.is_in(table.releases)
            except InvalidSpecifier:
                hint = 'write it like ">=6.0,<6.2" or "==6.1.*"'
                yield f"{table.releases!r} is not a range of releases", hint


def _source_problems(source: Source) -> Problems:
    if source.name and not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", source.name):
        hint = "use up to 40 lower-case letters, digits, _ and -"
        yield f"{source.name!r} is not a name for a source", hint
    yield from _url_problems(source.url)
    if source.key_url:
        yield from _url_problems(source.key_url)
    if is_moving_url(source.url):
        hint = "put {release} in the URL, and run rocmpack bump latest"
        yield f"{source.url} changes with every release", hint
    given = [key for key in ("rpms", "debs", "tarballs") if getattr(source, key)]
    if len(given) != 1:
        named = " and ".join(given) or "nothing to download"
        yield f"the source {source.url} names {named}", "give one of rpms, debs and tarballs"


def _format_problems(source: Source) -> Problems:
    default = Source(url="")
    for key in ("suite", "component"):
        word = getattr(source, key)
        if source.format != "deb" and word != getattr(default, key):
            yield f"a source of {source.format}s has no {key}", "remove the key, or list debs"
        if not re.fullmatch(_APT_WORD, word):
            yield f"{word!r} is not the name of an apt {key}", "copy it from the apt source's line"
    for key in ("key_url", "fingerprint"):
        if source.tarballs and getattr(source, key):
            yield f"tarballs are not signed, so {key} would check nothing", "remove the key"
    for name in source.tarballs:
        if not re.fullmatch(_TARBALL, name) or not name.endswith(_TARBALL_SUFFIXES):
            hint = "write it like therock-dist-linux-{family}-{version}.tar.gz"
            yield f"{name!r} is not the file name of a tarball", hint


def _url_problems(url: str) -> Problems:
    if re.match(r"\w+://[^/]*@", url):  # not shown, since it may be a password
        yield "a URL holds a user's name, which would be published", "put it in ROCMPACK_MIRROR"
    if not re.fullmatch(_URL, url):
        yield f"{url!r} is not a usable URL", "write https://HOST/PATH; the path may hold {release}"


def plain_paths(recipe: Recipe) -> list[str]:
    paths = [file.path for file in recipe.file]
    paths += [link.path for link in recipe.link]
    for move in recipe.move:
        paths += [move.source, move.to]
    return [*paths, *recipe.loader.export]


def placeholder_problems(recipe: Recipe, texts: list[str]) -> Problems:
    values = recipe.values_at(_ANY_RELEASE)
    known = ", ".join(f"{{{key}}}" for key in values)
    for key in placeholders_in("\n".join(texts)):
        if key not in values:
            hint = f"use one of {known}, or write {{{{{key}}}}} for the braces themselves"
            yield f"{{{key}}} is an unknown placeholder", hint


def _contents_to_fill(recipe: Recipe) -> list[str]:
    texts = [file.text for file in recipe.file if file.placeholders]
    for edit in recipe.edit:
        if edit.placeholders:
            texts += [edit.old, edit.new]
    return texts


def _path_problems(recipe: Recipe) -> Problems:
    for path in plain_paths(recipe):
        components = set(path.removeprefix("/").split("/"))
        is_roundabout = components & {"", ".", ".."}
        if is_roundabout or "\0" in path or len(path) > MAX_PATH:
            hint = "write it from the prefix or from /, without . or .."
            yield f"{path!r} is not a plain path", hint
    values = recipe.values_at(_ANY_RELEASE)
    for typed in recipe.add_to_path:
        directory = filled(typed, values)
        if directory.startswith("/"):
            hint = 'write a directory of the prefix, such as "lib/llvm/bin"'
            yield f"add_to_path has {typed!r}, which is outside the prefix", hint
        if not _is_plain_directory(directory):
            yield f"{typed!r} cannot stand in add_to_path", _DIRECTORY_HINT


def _pattern_problems(recipe: Recipe) -> Problems:
    keep = recipe.keep or Wanted()
    patterns = [*recipe.expect.paths, *keep.paths, *recipe.loader.private]
    for key in LISTS:
        for table in getattr(recipe, key):
            patterns += getattr(table, "paths", ())
            patterns += getattr(table, "libraries", ())
    if not all(map(str.strip, patterns)):
        yield "a pattern is empty", 'remove it, or write "**" if you mean all of ROCm'


def _file_problems(recipe: Recipe) -> Problems:
    for file in recipe.file:
        if file.placeholders and file.source:
            hint = "put its content in text, or remove placeholders"
            yield f"the file {file.path} is copied as it is, so it can have no placeholders", hint
        if "\0" in file.text:
            yield f"the text of {file.path} holds a NUL character", "use source for binary data"
        if file.text and file.source:
            yield f"the file {file.path} has both text and source", "remove one of them"


def _content_problems(recipe: Recipe) -> Problems:
    for link in recipe.link:
        if "\0" in link.target or not link.target:
            yield f"the link {link.path} has no usable target", "write the path that it leads to"
    for waiver in recipe.waiver:
        if not waiver.reason.strip():
            yield f"the waiver of {waiver.rule} has no reason", "say why the finding is acceptable"


def _edit_problems(recipe: Recipe) -> Problems:
    for edit in recipe.edit:
        subject = f"the edit of {edit.paths[0]}"
        if not edit.old:
            yield f"{subject} has no text to replace", "put the old text in replace"
        if "\0" in edit.old + edit.new:
            yield f"{subject} holds a NUL character", "only text can be edited"


def _package_problems(recipe: Recipe) -> Problems:
    values = name_values(recipe.name)
    yield from _metadata_problems(recipe, values)

    devel = recipe.devel
    if devel.name:
        yield from _name_problems(filled(devel.name, values))
    if devel.merge and devel.separate:
        yield "[devel] has both merge and separate", "set one of them to false"
    yield from _metadata_problems(devel, values)

    source_names = {source.name for source in recipe.source if source.name}
    for claim in recipe.package:
        yield from _claim_problems(claim, source_names)
        claim_values = values | {"gpu": "gfx90a"} if claim.per else values
        yield from _name_problems(filled(claim.name, claim_values))
        yield from _metadata_problems(claim, claim_values)


def _claim_problems(claim: Claim, source_names: set[str]) -> Problems:
    subject = f"the package {claim.name}"
    claims_files = claim.paths or claim.libraries or claim.sources
    if not (claims_files or claim.gfx or claim.per):
        yield f"{subject} claims nothing", "give it sources, paths, libraries, gfx or per"
    for name in claim.sources:
        if name not in source_names:
            hint = suggestion(name, source_names, "give that name to a [[source]]")
            yield f"{subject} claims the source {name!r}, which the recipe does not have", hint
    if claim.per and "{gpu}" not in claim.name:
        yield f"{subject} would have one name for every GPU", "put {gpu} in its name"
    if claim.per and claims_files:
        hint = "claim those in a [[package]] of their own"
        yield f"{subject} is made for each GPU, so it cannot take paths, libraries or sources", hint


def _metadata_problems(package: Recipe | Devel | Claim, values: dict[str, str]) -> Problems:
    yield from _text_problems(package.description)
    for licence in package.licences:
        if not spdx.is_expression(licence):
            hint = "use a name such as MIT, or LicenseRef-NAME for one that SPDX lacks"
            yield f"{licence!r} is not an SPDX expression", hint
    for line in package.arch.message.expandtabs().split("\n"):
        if printable(line) != line:
            yield f"the message {line!r} holds a control character", "remove it"

    values = values | release_values(_ANY_RELEASE)
    values["prefix"] = PREFIX
    for (table, key), (form, example) in _FORMS.items():
        additions = getattr(package, table)
        for typed in getattr(additions, key):
            item = filled(typed, values).removeprefix("!")
            if not re.fullmatch(form, item) or printable(item) != item:
                yield f"{typed!r} cannot stand in {table}.{key}", f"write it like {example}"


def _name_problems(name: str) -> Problems:
    if not PACKAGE_NAME.fullmatch(name):
        hint = "use up to 100 lower-case letters, digits and . _ + -"
        if "{" in name:
            hint = "a name outlasts the release, so it takes {name}, {stem} and, with per, {gpu}"
        yield f"{name!r} is not a package name", hint


def _text_problems(text: str) -> Problems:
    if printable(text) != text or text.endswith("\\"):
        yield f"{text!r} holds a control character or ends in a backslash", "remove it"
