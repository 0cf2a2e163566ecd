"""Rules for a packaging repository: do the recipe, the lock and `out/` belong together?"""

import hashlib
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.lock.pins import PINS, Lock
from rocmpack.lock.stale import staleness
from rocmpack.messages import RocmpackError, some
from rocmpack.recipe import moved
from rocmpack.recipe.parse import has_newer_base
from rocmpack.recipe.schema import Recipe
from rocmpack.system.officials import arch

AUR_MAX_FILE = 256_000
AUR_MAX_DESCRIPTION = 255
INPUTS = "inputs"
_AUTOCRLF = "git's core.autocrlf does that: set it to input"


class Output(Struct, frozen=True):
    """One build's directory in `out/`."""

    pkgbase: str
    rendered: Mapping[str, bytes]  # what it should hold
    found: Mapping[str, bytes]  # what it does hold of those, and of the stamped files
    stamps: Mapping[str, str]  # what the last render recorded, of each file and of INPUTS

    def path(self, name: str = "") -> str:
        return f"out/{self.pkgbase}/{name}"

    def differing(self, edited: bool) -> list[str]:
        """The files that are not as they should be: those that someone changed, or the rest."""
        names = []
        for name in sorted({*self.rendered, *self.found}):
            found = self.found.get(name)
            if found != self.rendered.get(name):
                is_edited = stamp_of(found) != self.stamps.get(name)
                if is_edited == edited:
                    names.append(name)
        return names


class Checkout(Struct, frozen=True):
    recipe: Recipe
    lock: Lock | None = None
    damage: RocmpackError | None = None  # why the lock could not be read
    outputs: Sequence[Output] = ()
    inputs: str = ""  # today's digest of the recipe and the pins
    clones: Sequence[str] = ()  # git repositories inside out/
    shared_names: Mapping[str, str] = {}  # a package, and the other recipe that gives it
    shared_prefix: str = ""  # another recipe that has this one's prefix


def stamp_of(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()[:16]


@rule("stale-lock", "error", "repository")
def stale_lock(checkout: Checkout) -> Problems:
    """The recipe has no lock, or would now take other archives than the pinned ones: its source
    has changed, or `gfx` has been widened."""
    recipe, lock = checkout.recipe, checkout.lock
    if lock is None:
        if checkout.damage is None:
            yield Problem(recipe.name, f"{recipe.path} has no lock", "run rocmpack bump RELEASE")
    elif cause := staleness(recipe, lock.pins):
        yield Problem(recipe.name, cause, f"run rocmpack bump {lock.release.directory}")


@rule("torn-lock", "error", "repository")
def torn_lock(checkout: Checkout) -> Problems:
    """The lock's files do not match the digests in its pins: an update was interrupted, or a merge
    mixed two locks."""
    if damage := checkout.damage:
        name = checkout.recipe.name
        yield Problem(name, damage.message, damage.hint, f"recipes/{name}.lock/{PINS}")


@rule("ended-source", "warning", "repository")
def ended_source(checkout: Checkout) -> Problems:
    """The recipe looks for new releases in a place that AMD has left, so `outdated` and
    `bump latest` will never find one. To stay there on purpose, limit the source's `releases`."""
    if ended := moved.ended_source(checkout.recipe):
        yield Problem(ended.url, ended.message, ended.hint)


@rule("older-base", "warning", "repository")
def older_base(checkout: Checkout) -> Problems:
    """The recipe extends a built-in one, and this rocmpack has another version of that than the
    lock. The lock's copy is used until the next `bump`."""
    recipe, lock = checkout.recipe, checkout.lock
    if lock and has_newer_base(recipe):
        message = f"the built-in recipe that {recipe.path} extends has changed since the last bump"
        hint = f"run rocmpack bump {lock.release.directory} when it suits you"
        yield Problem(recipe.name, message, hint)


@rule("shared-package-name", "error", "repository")
def shared_package_name(checkout: Checkout) -> Problems:
    """Two recipes of the repository give a package of one name, and only one can be published."""
    for package, other in checkout.shared_names.items():
        message = f"{checkout.recipe.path} and {other} both give a package named {package}"
        hint = "rename one; a base can name its packages with {name} or {stem}"
        yield Problem(package, message, hint)


@rule("shared-prefix", "error", "repository")
def shared_prefix(checkout: Checkout) -> Problems:
    """Two recipes of the repository have one `prefix`, or one's lies inside the other's, so their
    packages cannot be installed together."""
    recipe, lock = checkout.recipe, checkout.lock
    if lock and checkout.shared_prefix:
        prefix = recipe.prefix_at(lock.release)
        message = f"{recipe.path} and {checkout.shared_prefix} both install into {prefix}"
        yield Problem(prefix, message, "give each a prefix of its own, or pin another release")


@rule("edited-output", "error", "repository")
def edited_output(checkout: Checkout) -> Problems:
    """A generated file was changed or removed, by hand or by git or a hook. The next `bump` would
    undo the change."""
    for output in checkout.outputs:
        edited = output.differing(edited=True)
        converted = [name for name in edited if _differs_in_line_ends(output, name)]
        if converted:
            message = f"{output.path()} has CRLF line ends, which break a build: {some(converted)}"
            hint = f"{_AUTOCRLF}, then run rocmpack render"
            yield Problem(output.path(), message, hint, output.path(converted[0]))
        for name in edited:
            if name not in converted:
                cause, hint = _cause_of_edit(output, name, checkout.recipe)
                path = output.path(name)
                yield Problem(path, f"{path} {cause}", f"{hint}run rocmpack render", path)


def _differs_in_line_ends(output: Output, name: str) -> bool:
    found = output.found.get(name, b"")
    return b"\r\n" in found and stamp_of(found.replace(b"\r\n", b"\n")) == output.stamps.get(name)


def _cause_of_edit(output: Output, name: str, recipe: Recipe) -> tuple[str, str]:
    """With what to do before rendering again."""
    found = output.found.get(name)
    if found is None:
        return "is missing", ""
    if b"\n<<<<<<< " in b"\n" + found:
        return "has an unresolved merge conflict", "resolve those in recipes/, then "
    if found.split() == output.rendered.get(name, b"").split():
        hint = "keep editors and hooks that trim it away from out/, then "
        return "was changed in its white space", hint
    return "was edited by hand", f"make the change in {recipe.path}, then "


@rule("stale-output", "error", "repository")
def stale_output(checkout: Checkout) -> Problems:
    """The recipe, one of its local files or the lock has changed in a way that matters, and `out/`
    was not generated again."""
    for output in checkout.outputs:
        names = output.differing(edited=False)
        if not names or output.stamps.get(INPUTS) == checkout.inputs:
            continue
        message = f"{output.path()} does not match the recipe and lock: {', '.join(names)}"
        hint = "run rocmpack render"
        for file in checkout.recipe.file:
            with_lf = file.source_bytes.replace(b"\r\n", b"\n")
            if with_lf != file.source_bytes and stamp_of(with_lf) in output.stamps.values():
                cause = f"{file.source} has gained CRLF line ends"
                hint = f"{cause}; {_AUTOCRLF}, and check it out again"
        yield Problem(output.path(), message, hint, output.path(names[0]))


@rule("older-templates", "warning", "repository")
def older_templates(checkout: Checkout) -> Problems:
    """`out/` is what another version of rocmpack made from this same recipe and lock. It still
    builds."""
    for output in checkout.outputs:
        names = output.differing(edited=False)
        if names and output.stamps.get(INPUTS) == checkout.inputs:
            message = f"{output.path()} is older than this rocmpack's templates: {', '.join(names)}"
            hint = "run rocmpack render when it suits you"
            yield Problem(output.path(), message, hint, output.path(names[0]))


@rule("nested-clone", "warning", "repository")
def nested_clone(checkout: Checkout) -> Problems:
    """A directory in `out/` is a git clone, or git has it as a gitlink. git then stores a commit's
    id instead of the files, so a fresh clone of the packaging repository lacks them."""
    for path in checkout.clones:
        message = f"{path} is a git clone or a gitlink, so its files are not in this repository"
        hint = (
            f"move the clone elsewhere, run git rm --cached {path} and rocmpack render, "
            "and publish with rocmpack export DIR"
        )
        yield Problem(path, message, hint, path)


@rule("aur-refusal", "error", "repository")
def aur_refusal(checkout: Checkout) -> Problems:
    """The AUR would refuse the push: a file or description is too long, or the name is an official
    package's."""
    recipe = checkout.recipe
    if not recipe.builds("arch"):
        return
    if recipe.name in arch().packages or recipe.name in arch().metas:
        message = f"{recipe.name} is the name of an official package"
        yield Problem(recipe.name, message, "give the recipe a name that ends in -bin")

    longest = 0
    for output in checkout.outputs:
        for name, content in output.rendered.items():
            if len(content) > AUR_MAX_FILE and name != f"{output.pkgbase}.spec":
                path = output.path(name)
                message = f"{path} has {len(content):,} bytes, and the AUR takes {AUR_MAX_FILE:,}"
                hint = "use rules that take whole directories, and keep the recipe's files small"
                yield Problem(path, message, hint)
        for description in re.findall(rb"\tpkgdesc = (.*)", output.rendered.get(".SRCINFO", b"")):
            longest = max(longest, len(description.decode()))
    if longest > AUR_MAX_DESCRIPTION:
        message = f"a package's description has {longest} characters"
        hint = "shorten the recipe's description"
        yield Problem("description", f"{message}, and the AUR takes {AUR_MAX_DESCRIPTION}", hint)
