"""What a repository has for one release, looked up by name and by what it provides."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from rocmpack.system.distros import distros, system_libraries
from rocmpack.system.relations import Relation
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.indexes.requirement import Requirement, VersionRules

# Other builds of the same files, and archives that nothing should get without asking by name.
_TWIN = re.compile(
    r"-(asan|rpath|nvidia|debuginfo|debugsource|dbgsym|dbg|static|tests?)(?![a-z])|\d+\.\d+\.\d+$"
)
# Sonames and programs are found in the files themselves, and the rest is rpm's own business.
_NO_PACKAGE = re.compile(r"/|[^()]*\.so[.(]|[^()]*\.so$|(rpmlib|rtld|config|user|group)\(")
_DISTROS = ("fedora", "el", "debian", "ubuntu")


class Stock:
    def __init__(self, rules: VersionRules) -> None:
        self.rules = rules
        self.named: dict[str, list[Offer]] = {}
        self._providers: dict[str, list[tuple[Relation, Offer]]] = defaultdict(list)
        self._known: set[str] = set()  # every name that the repository has, skipped or not

    def add(self, offer: Offer, is_skipped: bool = False) -> None:
        self._known.add(offer.name)
        if not is_skipped:
            self.named.setdefault(offer.name, []).append(offer)
        for provided in offer.provides:
            if not _may_provide(offer, provided.name):
                continue
            self._known.add(provided.name)
            if not is_skipped:
                self._providers[provided.name].append((provided, offer))

    def withdraw(self, offer: Offer) -> None:
        self.named[offer.name].remove(offer)
        for provided in offer.provides:
            providers = self._providers[provided.name]
            if (provided, offer) in providers:
                providers.remove((provided, offer))

    def candidates(self, need: Requirement) -> list[Offer]:
        """The archives that meet a requirement on their own."""
        if isinstance(need, Relation):
            return self._providers_of(need)
        found = self.candidates(need.operands[0])
        for operand in need.operands[1:]:
            others = self.candidates(operand)
            if need.operator == "or":
                found += others
            elif need.operator == "without":
                found = [offer for offer in found if offer not in others]
            else:
                found = [offer for offer in found if offer in others]
        return found

    def providers_in_any_case(self, name: str) -> list[Offer]:
        for known in self._providers:
            if known.lower() == name.lower():
                return self._providers_of(Relation(known))
        return []

    def lacking(self, need: Requirement, holds: Callable[[Requirement], bool]) -> Iterator[str]:
        """The packages that the distro must have. The members of a choice are joined by ` | `."""
        if isinstance(need, Relation):
            name = need.name.removesuffix("(x86-64)")
            is_package = name and not _NO_PACKAGE.match(name)
            if is_package and name not in self._known:
                yield name
        elif need.operator == "or":
            choices = [next(self.lacking(choice, holds), "") for choice in need.operands]
            if all(choices):
                yield " | ".join(dict.fromkeys(choices))
        elif need.is_single:
            yield from self.lacking(need.operands[0], holds)
        else:
            for operand in need.in_force(holds):
                yield from self.lacking(operand, holds)

    def _providers_of(self, need: Relation) -> list[Offer]:
        offers = []
        for provided, offer in self._providers.get(need.name, ()):
            if self.rules.is_met(need, provided):
                offers.append(offer)
        return offers


def without_twins(offers: Iterable[Offer]) -> list[Offer]:
    return [offer for offer in offers if not _TWIN.search(offer.name)]


def _may_provide(offer: Offer, name: str) -> bool:
    """A bundled copy must not stand in for a system library or its package."""
    library = name.partition("(")[0]
    return name == offer.name or library not in _system_names()


@cache
def _system_names() -> set[str]:
    names = set(system_libraries())
    for provider in distros().libraries:
        for distro in _DISTROS:
            names.add(provider.on(distro))
    return names
