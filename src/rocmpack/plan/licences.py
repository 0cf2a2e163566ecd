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
    upstreams = _texts_by_name(upstream)
    packaged = frozenset[str]().union(*archives.values())
    texts = _texts_for(packaged, upstreams) or _dropped_by_rule(draft, upstreams)
    copies: dict[str, list[str]] = {}
    for package, held in archives.items():
        own = _texts_for(held, texts) or texts
        places = {f"{LICENCES}/{package}/{name}": text for name, text in own.items()}
        copies[package] = [path for path, text in places.items() if draft.add(_copy(text, path))]
    return copies


def licences_of_package(
    draft: Draft, lock: Lock, package: Package, also: Collection[str]
) -> tuple[str, ...]:
    """SPDX terms, from the tags of its rpms and those `also` named, or else from its texts."""
    copies = [draft.placements[path] for path in package.licence_texts]
    archives = {*package.archives, *also, *(copy.archive for copy in copies)}
    pins = [pin for pin in lock.pins.archives if pin.name in archives]
    tagged = {pin.name for pin in pins if lock.pins.source_of(pin.name).has_licence_tags}
    tags = {pin.licence for pin in pins if pin.name in tagged}
    recognised = {copy.entry.licence for copy in copies if copy.archive not in tagged} - {""}
    tags |= recognised or {pin.licence for pin in pins} - {""}
    expressions = [spdx.expression_for(tag) for tag in tags]
    return tuple(spdx.terms(expressions or [spdx.UNKNOWN]))


def _texts_by_name(upstream: Mapping[str, Placement]) -> dict[str, Placement]:
    """By their names in a package's licence directory."""
    texts: dict[str, Placement] = {}
    for path in sorted(path for path, placement in upstream.items() if _is_text(placement)):
        name = _USUAL_PLACE.split(upstream[path].source, maxsplit=1)[-1]
        if name in texts:
            name = path.removeprefix(PREFIX).lstrip("/")
        texts[name] = upstream[path]
    return texts


def _is_text(placement: Placement) -> bool:
    source = placement.source
    return "share/" in source and is_licence_text(source) and placement.entry.kind == "file"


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
