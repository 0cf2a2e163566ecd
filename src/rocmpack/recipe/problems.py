"""What can be wrong with a recipe of the right shape. A problem is a cause and the next step."""

import re
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier

from rocmpack.recipe.package_problems import (
    Problems,
    name_problems,
    package_problems,
    text_problems,
)
from rocmpack.recipe.schema import LISTS, Recipe, Source, Wanted
from rocmpack.system.release import Release
from rocmpack.system.rocm import is_moving_url
from rocmpack.tree.paths import PREFIX, within

MAX_PATH = 1024

_URL = re.compile(
    r"""https?://[A-Za-z0-9.:-]+
        (?:/(?: [A-Za-z0-9._~+,=@/-] | %[0-9A-F]{2} | \{(?:release|version|series)\} )*)?""",
    re.VERBOSE,
)
_APT_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")
_TARBALL = re.compile(r"(?:[A-Za-z0-9._+~-]|\{(?:release|version|series|family)\})+")
_TARBALL_SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".tar")
_SOURCE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
# These go unquoted into PATH, a modulefile, a spec and sed's scripts.
_DIRECTORY = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._+-]*(?:/[A-Za-z0-9_][A-Za-z0-9._+-]*)*")
_DIRECTORY_HINT = "use letters, digits and . _ + - between the slashes, and no . or .."
# Other packages' files are in these, so a prefix can only be below one of them.
_SHARED = re.compile(
    r"""/(?:home|media|mnt|opt|root|srv|usr|var) | /var/(?:cache|lib|local|log|opt)
      | /usr(?:/local)?/(?:bin|etc|include|lib|lib32|lib64|libexec|local|sbin|share|src)""",
    re.VERBOSE,
)
# These are links on some distro, or no place for programs.
_NO_PLACE = re.compile(
    r"/(?:boot|dev|etc|proc|run|sys|tmp|lib|lib64|s?bin|usr/lib64|usr/s?bin|var/run|var/tmp)(?:/|$)"
)
_SYMBOL_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_[0-9.]+")


def problems_of(recipe: Recipe) -> Problems:
    yield from _top_level_problems(recipe)
    yield from _people_problems(recipe)
    yield from _search_path_problems(recipe)
    if recipe.prefix:
        yield from _prefix_problems(recipe)
    yield from _range_problems(recipe)
    for source in recipe.source:
        yield from _source_problems(source)
    yield from _path_problems(recipe)
    yield from _content_problems(recipe)
    yield from _edit_problems(recipe)
    yield from package_problems(recipe)


def _top_level_problems(recipe: Recipe) -> Problems:
    if not recipe.source:
        yield "the key source is missing", 'add a [[source]], or extends = "builtin:rpm"'
    if not recipe.main_sources:
        hint = 'add a [[source]] without a name, or extends = "builtin:rpm"'
        yield "every source has a name, so none chooses the release", hint
    for name in (recipe.name, *recipe.sonames.values()):
        yield from name_problems(name)
    if not recipe.description:
        yield "the description is empty", "write one line, or remove the key"
    yield from _url_problems(recipe.homepage)
    for version in recipe.symbol_versions:
        if not _SYMBOL_VERSION.fullmatch(version):
            yield f"{version!r} is not a symbol version", "write it like GLIBC_2.34"
    if recipe.slim.prune_libraries and not recipe.slim.gfx:
        yield "prune_libraries is set, but no GPU is named", 'add gfx = ["gfx90a"] to [slim]'


def _people_problems(recipe: Recipe) -> Problems:
    if recipe.co_maintainers and not recipe.maintainer:
        yield "there are co_maintainers, but no maintainer", "move the first one to maintainer"
    for person in (*recipe.maintainers, *recipe.contributors):
        if not person:
            yield "a maintainer or a contributor is empty", 'write "Name <address>", or remove it'
        yield from text_problems(person)


def _search_path_problems(recipe: Recipe) -> Problems:
    for directory in recipe.add_to_path:
        if directory.startswith("/"):
            hint = 'write a directory of the prefix, such as "lib/llvm/bin"'
            yield f"add_to_path has {directory!r}, which is outside the prefix", hint
        if not _DIRECTORY.fullmatch(directory) or len(directory) > MAX_PATH:
            yield f"{directory!r} cannot stand in add_to_path", _DIRECTORY_HINT


def _prefix_problems(recipe: Recipe) -> Problems:
    prefix = recipe.prefix_at(Release(1, 0))
    subject = f"the prefix {recipe.prefix!r}"
    hint = 'give it a directory of its own, such as "/opt/rocm-releases/{version}"'
    if not prefix.startswith("/"):
        yield f"{subject} is a relative path", hint
    if prefix == "/" or _NO_PLACE.match(prefix) or _SHARED.fullmatch(prefix):
        yield f"{subject} belongs to the system", hint
    if "{" in prefix:
        hint = "the placeholders are {version}, {series}, {release}, {name} and {stem}"
        yield f"{subject} has an unknown placeholder", hint
    if not _DIRECTORY.fullmatch(prefix[1:]) or len(prefix) > MAX_PATH:
        yield f"{subject} is not a plain path", _DIRECTORY_HINT
    if within(prefix, PREFIX):
        yield f"{subject} is in {PREFIX}, which a default package owns", hint


def _range_problems(recipe: Recipe) -> Problems:
    for key in LISTS:
        for table in getattr(recipe, key):
            try:
                Release(0, 0).is_in(table.releases)
            except InvalidSpecifier:
                hint = 'write it like ">=6.0,<6.2" or "==6.1.*"'
                yield f"{table.releases!r} is not a range of releases", hint


def _source_problems(source: Source) -> Problems:
    if source.name and not _SOURCE_NAME.fullmatch(source.name):
        hint = "use up to 40 letters, digits, _ and -"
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
    yield from _apt_problems(source)
    if source.format == "tarball":
        yield from _tarball_problems(source)


def _url_problems(url: str) -> Problems:
    if re.match(r"\w+://[^/]*@", url):  # not shown, since it may be a password
        yield "a URL holds a user's name, which would be published", "put it in ROCMPACK_MIRROR"
    if not _URL.fullmatch(url):
        yield f"{url!r} is not a usable URL", "write https://HOST/PATH; the path may hold {release}"


def _apt_problems(source: Source) -> Problems:
    default = Source(url="")
    for key in ("suite", "component"):
        word = getattr(source, key)
        if source.format != "deb" and word != getattr(default, key):
            yield f"a source of {source.format}s has no {key}", "remove the key, or list debs"
        if not _APT_WORD.fullmatch(word):
            yield f"{word!r} is not the name of an apt {key}", "copy it from the apt source's line"


def _tarball_problems(source: Source) -> Problems:
    for key in ("key_url", "fingerprint"):
        if getattr(source, key):
            yield f"tarballs are not signed, so {key} would check nothing", "remove the key"
    for name in source.tarballs:
        if not _TARBALL.fullmatch(name) or not name.endswith(_TARBALL_SUFFIXES):
            hint = "write it like therock-dist-linux-{family}-{version}.tar.gz"
            yield f"{name!r} is not the file name of a tarball", hint


def _path_problems(recipe: Recipe) -> Problems:
    for path in _plain_paths(recipe):
        components = set(path.removeprefix("/").split("/"))
        if "\0" in path or len(path) > MAX_PATH or components & {"", ".", ".."}:
            hint = "write it from the prefix or from /, without . or .."
            yield f"{path!r} is not a plain path", hint
    for pattern in _patterns(recipe):
        if not pattern.strip():
            yield "a pattern is empty", 'remove it, or write "**" if you mean all of ROCm'


def _plain_paths(recipe: Recipe) -> Iterator[str]:
    yield from (file.path for file in recipe.file)
    yield from (link.path for link in recipe.link)
    for move in recipe.move:
        yield move.source
        yield move.to
    yield from recipe.loader.export


def _patterns(recipe: Recipe) -> Iterator[str]:
    for key in ("rule", "conflict", "edit", "package"):
        for table in getattr(recipe, key):
            yield from table.paths
    for key in ("clear_exec_stack", "package"):
        for table in getattr(recipe, key):
            yield from table.libraries
    for wanted in (recipe.expect, recipe.keep or Wanted()):
        yield from wanted.paths
    yield from recipe.loader.private


def _content_problems(recipe: Recipe) -> Problems:
    for file in recipe.file:
        if "\0" in file.text:
            yield f"the text of {file.path} holds a NUL character", "use source for binary data"
        if file.text and file.source:
            yield f"the file {file.path} has both text and source", "remove one of them"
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
