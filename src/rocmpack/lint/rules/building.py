"""Rules on what makepkg or rpmbuild would refuse, and on a prefix of its own."""

import re
from collections.abc import Iterator

from msgspec import structs

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.plan.host import LICENCES
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.plan.prefix import MODULEFILES
from rocmpack.system.relations import Relation, added
from rocmpack.tree.paths import PREFIX, installed, parent, shown, within

_LONGEST_NAME = 255  # bytes, on Linux
_LONGEST_TARGET = 4095
_HIGHEST_EPOCH = 2**31 - 1
_ALLOWED_PLACES = (f"{PREFIX}/", f"{LICENCES}/", f"{MODULEFILES}/")

_ARCH_LISTS = ("depends", "optdepends", "provides", "conflicts", "replaces")
_ARCH_VERSION = r"(\d+:)?[^:-]+(-\d+(\.\d+)?)?"
_RPM_VERSION = r"(?:\d{1,9}:)?[\w+.~^]+(?:-[\w+.~^]+)?"
_RPM_OPERAND = r"[\w/][\w+./:-]*(?:\([\w+./:-]*\))*(?: ?(?:[<>]=?|=) ?[\w+.:~^-]+)?"
# The operators of rpm's boolean dependencies, each with those that none of its operands may have.
_NEVER_HOLDS = {
    "and": {"UNLESS"},
    "or": {"IF"},
    "if": {"UNLESS"},
    "unless": {"IF"},
    "with": {"AND", "IF", "UNLESS"},
    "without": {"AND", "IF", "UNLESS"},
}
_OPERATORS = {*_NEVER_HOLDS, "else"}
_OPERANDS = {"name", *map(str.upper, _NEVER_HOLDS)}


@rule("unbuildable-metadata", "error", "recipe")
def unbuildable_metadata(plan: Plan) -> Problems:
    """makepkg or rpmbuild would refuse a name, the epoch or a relation.

    A version is `[EPOCH:]VERSION[-RELEASE]`, where Arch wants a number for the release. Rpm takes
    no version for a file, only packages in `obsoletes`, and no two dots in a row. In its
    brackets, one pair holds one operator; `if` cannot be a choice, nor `unless` a requirement.
    """
    recipe = plan.recipe
    if recipe.epoch > _HIGHEST_EPOCH:
        yield Problem("epoch", f"the epoch {recipe.epoch} is too high", "raise it by one at a time")
    hint = f"change it in {recipe.path}; rocmpack explain unbuildable-metadata tells how"
    for package in plan.packages.values():
        refused = {}
        if recipe.builds("arch"):
            refused["makepkg"] = _refused_by_makepkg(package)
        if recipe.builds("rpm"):
            refused["rpmbuild"] = _refused_by_rpmbuild(package)
        for tool, items in refused.items():
            for key, item in items:
                yield Problem(item, f"{tool} refuses {item!r} as {package.name}'s {key}", hint)


def _refused_by_makepkg(package: Package) -> Iterator[tuple[str, str]]:
    for key in _ARCH_LISTS:
        for item in added(getattr(package.arch, key)):
            version = Relation.parse(item).version
            if version and not re.fullmatch(_ARCH_VERSION, version):
                yield key, item
    for path in package.arch.backup:
        if path.startswith("//"):
            yield "backup", path


def _refused_by_rpmbuild(package: Package) -> Iterator[tuple[str, str]]:
    if ".." in package.rpm_name:
        yield "name", package.rpm_name
    lists = structs.asdict(package.rpm)
    del lists["config"]
    for key, items in lists.items():
        for item in added(items):
            if not _is_rpm_relation(key, item):
                yield key, item


def _is_rpm_relation(key: str, item: str) -> bool:
    if item.startswith("("):
        return _is_rpm_choice(item, outermost="or" if key == "conflicts" else "and")
    name, _, version, _ = Relation.parse(item)
    if ".." in version or (version and name.startswith("/")):
        return False
    if key == "obsoletes" and (".." in name or re.search("[/:()]", name)):
        return False
    return not version or re.fullmatch(_RPM_VERSION, version) is not None


def _is_rpm_choice(text: str, outermost: str) -> bool:
    """Whether it is one of rpm's boolean dependencies, which stands in a list of that operator."""

    def operand(found: re.Match[str]) -> str:
        if found[0] in _OPERATORS:
            return found[0]
        return "name" if _is_rpm_relation("requires", found[0]) else "?"

    # Each innermost pair of brackets gives way to the name of its operator, in capitals.
    shape = re.sub(_RPM_OPERAND, operand, text)
    while innermost := re.search(r"\(([^()]*)\)", shape):
        kind = _kind_of(innermost[1].split())
        if not kind:
            return False
        shape = shape.replace(innermost[0], kind)
    return text.endswith(")") and _kind_of([shape, outermost, "name"]) != ""


def _kind_of(words: list[str]) -> str:
    """The operator of one pair of brackets, or nothing if rpm refuses them."""
    operands = set(words[::2])
    operators = words[1::2]
    if len(words) % 2 == 0 or not operands <= _OPERANDS:
        return ""
    if not operators:
        return words[0]
    first, *later = operators
    may_repeat = first in ("and", "or", "with") and set(later) <= {first}
    has_else = first in ("if", "unless") and later == ["else"]
    if later and not may_repeat and not has_else:
        return ""
    if first not in _NEVER_HOLDS or operands & _NEVER_HOLDS[first]:
        return ""
    if first == "or" and operands & _NEVER_HOLDS["with"]:  # which then cannot hold this either
        return "AND"
    return first.upper()


@rule("unbuildable-path", "error", "recipe")
def unbuildable_path(plan: Plan) -> Problems:
    """A path cannot be made, or cannot be in a package.

    Linux allows 255 bytes in a name and 4,095 in a link, and pacman keeps the hidden names at the
    top of a package for itself.
    """
    hint = f"give it another name or target in {plan.recipe.path}"
    recipe = plan.recipe
    typed = [file.path for file in recipe.file]
    typed += [link.path for link in recipe.link]
    typed += [move.to for move in recipe.move]
    for path in map(installed, typed):
        entry = plan.tree.get(path)
        if not entry:
            continue
        subject = shown(path)
        names = path.split("/")
        if max(map(_bytes_in, names)) > _LONGEST_NAME:
            yield Problem(subject, f"{subject} has a name that is too long", hint)
        if _bytes_in(entry.target) > _LONGEST_TARGET:
            yield Problem(subject, f"the target of {subject} is too long", hint)
    for path in _hidden_at_the_top(plan):
        yield Problem(shown(path), f"{shown(path)} is a hidden name at the top", hint)


def _hidden_at_the_top(plan: Plan) -> Iterator[str]:
    for package in plan.packages.values():
        for path in package.paths:
            if path >= "/0":  # they are in order, and a dot comes first
                break
            if path.startswith("/.") and not parent(path):
                yield path


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


@rule("leaves-prefix", "warning", "recipe")
def leaves_prefix(plan: Plan) -> Problems:
    """Packages with a prefix of their own have a file outside it, or load from /opt/rocm.

    Every user of the machine gets such a file, and another release cannot have it too. A binary's
    RPATH comes before the `LD_LIBRARY_PATH` that the module sets.
    """
    if not plan.recipe.prefix:
        return
    hint = "give it a path in the prefix, or drop it with [[rule]]"
    for path, entry in plan.tree.entries.items():
        if entry.kind != "dir" and not path.startswith(_ALLOWED_PLACES):
            yield Problem(shown(path), f"{shown(path)} is outside the prefix", hint)
        if entry.elf and entry.elf.runpath_tag == "rpath":
            yield from _rpath_problems(shown(path), entry.elf.runpath)


def _rpath_problems(binary: str, rpath: tuple[str, ...]) -> Problems:
    hint = "drop it, or waive this where no default ROCm is installed"
    for directory in rpath:
        if within(directory, PREFIX):
            message = f"{binary} takes libraries from {directory} if they are there"
            yield Problem(binary, message, hint)
            return
