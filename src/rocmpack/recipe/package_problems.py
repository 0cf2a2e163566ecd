"""What can be wrong with a recipe's packages and their metadata."""

import re
from collections.abc import Iterator

from msgspec import structs

from rocmpack.messages import printable, suggestion
from rocmpack.recipe.schema import (
    Additions,
    Claim,
    Devel,
    Recipe,
    filled,
    name_values,
    release_values,
)
from rocmpack.system import spdx
from rocmpack.system.release import Release

Problems = Iterator[tuple[str, str]]

PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,99}")

_ARCH_NAME = r"[A-Za-z0-9_@+][A-Za-z0-9_@+.-]*"
_ARCH_VERSION = r"[A-Za-z0-9][A-Za-z0-9_+.:~-]*"
_ARCH_RELATION = rf"{_ARCH_NAME}(?:(?:[<>]=?|=){_ARCH_VERSION})?"
_FULL_VERSION = re.compile(r"(?:[0-9]{1,9}:)?[A-Za-z0-9][A-Za-z0-9._+]*-[0-9]{1,9}(?:\.[0-9]+)?")
_RPM_NAME = r"[A-Za-z0-9_/][A-Za-z0-9_+./:()-]*"
_RPM_RELATION = rf"{_RPM_NAME}(?: ?(?:[<>]=?|=) ?[A-Za-z0-9][A-Za-z0-9_+.:~^-]*)?"
_RPM_BOOLEAN = r"\([A-Za-z0-9_+./:~^()<>= -]+\)"

# For each list, the form of an item and an example of it.
_ARCH_FORMS = {
    "depends": (_ARCH_RELATION, "python-yaml or glibc>=2.38"),
    "optdepends": (rf"{_ARCH_RELATION}(?:: .+)?", "clinfo: list OpenCL platforms"),
    "provides": (rf"{_ARCH_NAME}(?:={_ARCH_VERSION})?", "rocm={version}"),
    "conflicts": (_ARCH_RELATION, "opencl-amd or rocm-core<7"),
    "replaces": (_ARCH_RELATION, "opencl-amd or rocm-core<7"),
    "groups": (_ARCH_NAME, "rocm"),
    "backup": (r".+", "etc/profile.d/rocm.sh"),
}
_RPM_FORMS = {
    "requires": (f"{_RPM_RELATION}|{_RPM_BOOLEAN}", "python3-pyyaml or glibc >= 2.38"),
    "recommends": (f"{_RPM_RELATION}|{_RPM_BOOLEAN}", "clinfo"),
    "provides": (_RPM_RELATION, "rocm = {version}"),
    "conflicts": (f"{_RPM_RELATION}|{_RPM_BOOLEAN}", "rocm-core < 7"),
    "obsoletes": (_RPM_RELATION, "old-name < {version}"),
    "config": (r".+", "/etc/profile.d/rocm.sh"),
}


def package_problems(recipe: Recipe) -> Problems:
    values = name_values(recipe.name)
    yield from _metadata_problems(recipe, values)

    if follows := recipe.follows:
        if not _FULL_VERSION.fullmatch(follows.version):
            yield f"{follows.version!r} is not a full version", "write it like 7.2.0-3 or 1:7.2.0-3"
        for name in follows.packages:
            yield from name_problems(name)

    devel = recipe.devel
    if devel.name:
        yield from name_problems(filled(devel.name, values))
    if devel.merge and devel.separate:
        yield "[devel] has both merge and separate", "set one of them to false"
    yield from _metadata_problems(devel, values)

    source_names = {source.name for source in recipe.source if source.name}
    for claim in recipe.package:
        yield from _claim_problems(claim, source_names)
        claim_values = values | {"gpu": "gfx90a"} if claim.per else values
        yield from name_problems(filled(claim.name, claim_values))
        yield from _metadata_problems(claim, claim_values)


def name_problems(name: str) -> Problems:
    if PACKAGE_NAME.fullmatch(name):
        return
    hint = "use up to 100 lower-case letters, digits and . _ + -"
    if "{" in name:
        hint = "the placeholders are {name}, {stem} and, with per, {gpu}"
    yield f"{name!r} is not a package name", hint


def text_problems(text: str) -> Problems:
    if printable(text) != text or text.endswith("\\"):
        yield f"{text!r} holds a control character or ends in a backslash", "remove it"


def _claim_problems(claim: Claim, source_names: set[str]) -> Problems:
    subject = f"the package {claim.name}"
    if not (claim.paths or claim.libraries or claim.sources or claim.gfx or claim.per):
        yield f"{subject} claims nothing", "give it sources, paths, libraries, gfx or per"
    for name in claim.sources:
        if name not in source_names:
            hint = suggestion(name, source_names, "give that name to a [[source]]")
            yield f"{subject} claims the source {name!r}, which the recipe does not have", hint
    if claim.per and "{gpu}" not in claim.name:
        yield f"{subject} would have one name for every GPU", "put {gpu} in its name"
    if claim.per and (claim.paths or claim.libraries or claim.sources):
        hint = "claim those in a [[package]] of their own"
        yield (
            f"{subject} is made for each GPU, and so cannot take paths, libraries or sources",
            hint,
        )


def _metadata_problems(package: Recipe | Devel | Claim, values: dict[str, str]) -> Problems:
    yield from text_problems(package.description)
    for licence in package.licences:
        if not spdx.is_expression(licence):
            hint = "use a name such as MIT, or LicenseRef-NAME for one that SPDX lacks"
            yield f"{licence!r} is not an SPDX expression", hint
    for line in package.arch.message.split("\n"):
        if printable(line.expandtabs()) != line.expandtabs():
            yield f"the message {line!r} holds a control character", "remove it"

    values = values | release_values(Release(1, 0))
    yield from _item_problems("arch", package.arch, _ARCH_FORMS, values)
    yield from _item_problems("rpm", package.rpm, _RPM_FORMS, values)


def _item_problems(
    table: str, additions: Additions, forms: dict[str, tuple[str, str]], values: dict[str, str]
) -> Problems:
    lists = structs.asdict(additions)
    for key, (form, example) in forms.items():
        for typed in lists[key]:
            item = filled(typed, values).removeprefix("!")
            if not re.fullmatch(form, item) or printable(item) != item:
                yield f"{typed!r} cannot stand in {table}.{key}", f"write it like {example}"
