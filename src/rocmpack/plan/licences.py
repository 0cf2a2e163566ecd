"""Each package's licence texts, and the names of its licences."""

import re
from collections.abc import Collection, Mapping

from msgspec import structs

from rocmpack.lock.pins import Lock
from rocmpack.plan.draft import Draft, Placement, component_of
from rocmpack.plan.host import LICENCES
from rocmpack.plan.packages import Package
from rocmpack.system import spdx
from rocmpack.tree.entry import Entry, is_licence_text
from rocmpack.tree.paths import PREFIX

LICENCE_TEXT = "licence-text"
_USUAL_PLACE = re.compile(r"share/(?:doc|licenses)/")


def copy_licence_texts(
    draft: Draft, upstream: Mapping[str, Placement], archives: Mapping[str, frozenset[str]]
) -> dict[str, list[str]]:
    """Give each package the texts that cover its archives, and return the paths of its copies.

    The texts are upstream's, whether or not the originals are packaged.
    """
    all_texts = _texts_by_name(upstream)
    packaged = frozenset[str]().union(*archives.values())
    texts = _texts_for(packaged, all_texts)
    if not texts:
        texts = _dropped_by_rule(draft, all_texts)
    copies: dict[str, list[str]] = {}
    for package, held in archives.items():
        own = _texts_for(held, texts) or texts
        copies[package] = []
        for name, text in own.items():
            path = f"{LICENCES}/{package}/{name}"
            if draft.add(_copy(text, path)):
                copies[package].append(path)
    return copies


def licences_of_package(
    draft: Draft, lock: Lock, package: Package, also: Collection[str]
) -> tuple[str, ...]:
    """SPDX terms, from the tags of its rpms and those `also` named, or else from its texts."""
    copies = [draft.placements[path] for path in package.licence_texts]
    archives = {*package.archives, *also}
    archives.update(copy.archive for copy in copies)
    tags = set()
    of_whole_archives = set()
    for pin in lock.pins.archives:
        if pin.name not in archives:
            continue
        if lock.pins.source_of(pin.name).has_licence_tags:
            tags.add(pin.licence)
        elif pin.licence:
            of_whole_archives.add(pin.licence)
    recognised = set()
    for copy in copies:
        source = lock.pins.source_of(copy.archive)
        if copy.entry.licence and not source.has_licence_tags:
            recognised.add(copy.entry.licence)
    tags |= recognised or of_whole_archives
    expressions = [spdx.expression_for(tag) for tag in tags]
    return tuple(spdx.terms(expressions or [spdx.UNKNOWN]))


def _texts_by_name(upstream: Mapping[str, Placement]) -> dict[str, Placement]:
    """By their names in a package's licence directory."""
    paths = []
    for path, placement in upstream.items():
        if "share/" in placement.source and is_licence_text(placement.source):
            paths.append(path)
    texts: dict[str, Placement] = {}
    for path in sorted(paths):
        text = upstream[path]
        if text.entry.kind != "file":
            continue
        name = _USUAL_PLACE.split(text.source, maxsplit=1)[-1]
        if name in texts:
            name = path.removeprefix(PREFIX).lstrip("/")
        texts[name] = text
    return texts


def _texts_for(archives: frozenset[str], texts: Mapping[str, Placement]) -> dict[str, Placement]:
    """A component's texts cover all its archives, but a per-GPU archive's cover only that one."""
    components = set(map(component_of, archives))

    def covers(text: Placement) -> bool:
        holders = {text.archive, *text.also_in}
        if text.archive_gpus:
            return not holders.isdisjoint(archives)
        return not components.isdisjoint(map(component_of, holders))

    return {name: text for name, text in texts.items() if covers(text)}


def _dropped_by_rule(draft: Draft, texts: Mapping[str, Placement]) -> dict[str, Placement]:
    """For a release whose only texts are in an archive of documentation."""
    dropped = {placement.entry.path for placement in draft.dropped if placement.is_by_recipe}
    return {name: text for name, text in texts.items() if text.entry.path in dropped}


def _copy(text: Placement, path: str) -> Placement:
    entry = Entry(path, "file", 0o644, text.entry.size, licence=text.entry.licence)
    return structs.replace(text, entry=entry, rule=LICENCE_TEXT, copy_of=text.entry.path)
