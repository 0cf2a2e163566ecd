"""The closure of a source's roots, with no solver: exact names, then Provides, then choices.

What the repository lacks is left to the distro.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cmp_to_key
from itertools import chain

from rocmpack.gpu.targets import gpus_in_name
from rocmpack.messages import RocmpackError, nearest, printable, suggestion
from rocmpack.recipe.schema import Source
from rocmpack.system.distros import distros, system_libraries
from rocmpack.system.relations import Relation
from rocmpack.tree.patterns import matches_any
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.indexes.requirement import Requirement, Rich, VersionRules

# Other builds of the same files, and archives that nothing should get without asking by name.
_TWIN = re.compile(
    r"-(asan|rpath|nvidia|debuginfo|debugsource|dbgsym|dbg|static|tests?)(?![a-z])|\d+\.\d+\.\d+$"
)
_SINGLE = ("with", "without")  # the operators that one archive must meet alone
# Sonames and programs are found in the files themselves, and the rest is rpm's own business.
_NO_PACKAGE = re.compile(r"/|[^()]*\.so[.(]|[^()]*\.so$|(rpmlib|rtld|config|user|group)\(")


class Resolver:
    """With `gfx`, the archives that are named for other GPUs are left out.

    `given` are those that other sources have chosen. They meet what is asked for as they are.
    """

    def __init__(
        self,
        offers: Iterable[Offer],
        source: Source,
        recipe_path: str,
        rules: VersionRules,
        gfx: Collection[str],
        given: Iterable[Offer],
    ) -> None:
        self.chosen: dict[str, Offer] = {}
        self._given = {offer.name: offer for offer in given}
        self._taken = ChainMap(self.chosen, self._given)
        self.skipped: set[str] = set()
        self.other_gpus: set[str] = set()  # the archives that were required, and left out for gfx
        self._source = source
        self._recipe_path = recipe_path
        self._rules = rules
        self._gfx = set(gfx)
        self._named: dict[str, list[Offer]] = defaultdict(list)
        self._providers: dict[str, list[tuple[Relation, Offer]]] = defaultdict(list)
        self._undecided: list[tuple[Requirement, Offer]] = []
        self._demands: dict[str, list[tuple[Relation, Offer]]] = defaultdict(list)
        self._offered: set[str] = set()  # every name that the repository has, skipped or not
        for offer in offers:
            if offer.name not in self._given:
                self._index(offer)
            elif offer.checksum is None:  # a tarball is always a root
                raise pinned_twice(offer.name, recipe_path)
        for offer in self._given.values():
            self._index(offer)
        self._check_skips()
        self._close_roots()
        while self._withdraw_misfit():
            self._close_roots()
        if not self.chosen:
            message = f"{recipe_path} skips every {source.format} that it asks for"
            raise RocmpackError(message, "shorten the source's skip list")

    @property
    def notes(self) -> list[str]:
        """Where no version of a name suits all that ask for it."""
        notes = []
        for need, requirer in chain.from_iterable(self._demands.values()):
            if not self._is_met(need):
                given = self._taken[need.name].version
                notes.append(f"{requirer.name} asks for {need}, but gets {given}")
        return notes

    def add_holder(self, soname: str, holders: Iterable[str]) -> Offer | None:
        """Take the archive that has what AMD's own dependencies miss, if there is one."""
        candidates = self._candidates(Relation(f"{soname}()(64bit)"))
        if not candidates:
            for name in sorted(holders):
                candidates += self._named.get(name, ())
        plain = [offer for offer in _without_twins(candidates) if self._suits_gfx(offer)]
        if not plain or any(offer.name in self._taken for offer in candidates):
            return None
        holder = self._pick(plain, soname, "a library")
        # A host archive has the library alone. The one without that word adds its kernels.
        whole = self._named.get(holder.name.replace("-host", "")) or [holder]
        self._take(holder)
        self._take(self._pick(whole, soname, "a library"))
        self._settle()
        return holder

    def left_to_distro(self, needs: Iterable[Requirement]) -> tuple[str, ...]:
        """Names without versions, in order. The members of a choice are joined by ` | `."""
        names = {printable(name) for need in needs for name in self._outside(need)}
        return tuple(sorted(names))

    def spare_provider(self, capability: str) -> str:
        """The archive that was not taken and provides this, in any letter case."""
        for name, providers in self._providers.items():
            if name.lower() == capability.lower():
                spare = _without_twins(
                    offer for _, offer in providers if offer.name not in self._taken
                )
                return min((offer.name for offer in spare), default="")
        return ""

    def has(self, name: str) -> bool:
        return name in self._named

    def _index(self, offer: Offer) -> None:
        provides = [provided for provided in offer.provides if _may_provide(offer, provided.name)]
        self._offered.update([offer.name], (provided.name for provided in provides))
        if matches_any(offer.name, self._source.skip) and offer.name not in self._given:
            self.skipped.add(offer.name)
            return
        self._named[offer.name].append(offer)
        for provided in provides:
            self._providers[provided.name].append((provided, offer))

    def _outside(self, need: Requirement) -> Iterator[str]:
        if isinstance(need, Relation):
            name = need.name.removesuffix("(x86-64)")
            if name and name not in self._offered and not _NO_PACKAGE.match(name):
                yield name
        elif need.operator == "or":
            choices = [next(self._outside(choice), "") for choice in need.operands]
            if all(choices):
                yield " | ".join(dict.fromkeys(choices))
        elif need.operator in _SINGLE:
            yield from self._outside(need.operands[0])
        else:
            for operand in need.in_force(self._is_met):
                yield from self._outside(operand)

    def _check_skips(self) -> None:
        for pattern in self._source.skip:
            if "*" in pattern or any(matches_any(name, [pattern]) for name in self.skipped):
                continue
            if meant := nearest(pattern, self._named, 0.85):
                raise self._unknown(pattern, f"did you mean {meant}?")

    def _close_roots(self) -> None:
        for state in (self.chosen, self.other_gpus, self._undecided, self._demands):
            state.clear()
        by_folded_name = {name.casefold(): offers for name, offers in self._named.items()}
        for name in (*self._source.roots, *self._source.optional):
            exact = self._named.get(name) or by_folded_name.get(name.casefold())
            if candidates := exact or self._candidates(Relation(name)):
                self._take_root(self._pick(candidates, name, "the recipe"))
            elif name in self._source.roots and name not in self.skipped:
                otherwise = f"name one of this release's {self._source.format}s"
                raise self._unknown(name, suggestion(name, self._named, otherwise))
        self._settle()

    def _take_root(self, root: Offer) -> None:
        if root.name in self._given:
            raise pinned_twice(root.name, self._recipe_path)
        self._take(root)

    def _withdraw_misfit(self) -> bool:
        """Forget a version that was chosen before it was known that another suits everyone."""
        for name, demands in self._demands.items():
            fitting = set(self._named[name])
            for need, _ in demands:
                fitting &= set(self._candidates(need))
            misfit = self._taken[name]
            if fitting and misfit not in fitting:
                self._named[name].remove(misfit)
                for provided in misfit.provides:
                    providers = self._providers[provided.name]
                    providers[:] = [pair for pair in providers if pair[1] is not misfit]
                return True
        return False

    def _take(self, offer: Offer) -> None:
        waiting = [offer] if self._choose(offer) else []
        while waiting:
            requirer = waiting.pop()
            for need in requirer.requires:
                if isinstance(need, Rich) or need.name not in self._named:
                    self._undecided.append((need, requirer))
                    continue
                required = self._best_of_name(need, requirer)
                if self._choose(required):
                    waiting.append(required)
                if need.name in self._taken:
                    self._demands[need.name].append((need, requirer))

    def _choose(self, offer: Offer) -> bool:
        """False if its name is chosen already, or if it is for other GPUs."""
        if not self._suits_gfx(offer):
            self.other_gpus.add(offer.name)
            return False
        if offer.name in self._taken:
            return False
        self.chosen[offer.name] = offer
        return True

    def _suits_gfx(self, offer: Offer) -> bool:
        named = gpus_in_name(offer.name) if self._gfx else ()
        return not named or not self._gfx.isdisjoint(named)

    def _best_of_name(self, need: Relation, requirer: Offer) -> Offer:
        fitting = [offer for offer in self._candidates(need) if offer.name == need.name]
        return self._pick(fitting or self._named[need.name], need, requirer.name)

    def _settle(self) -> None:
        """Meet what names alone did not. A new archive can change a condition, so go round."""
        count = -1
        while count != len(self.chosen):
            count = len(self.chosen)
            for need, requirer in list(self._undecided):
                self._meet(need, requirer)

    def _meet(self, need: Requirement, requirer: Offer) -> None:
        if self._is_met(need):
            return
        if isinstance(need, Relation) or need.operator in _SINGLE:
            if candidates := self._preferred(need):
                self._take(self._pick(candidates, need, requirer.name))
        elif need.operator == "or":
            offered = [choice for choice in need.operands if self._holds(choice, lambda _: True)]
            if offered:
                self._meet(min(offered, key=self._is_last_resort), requirer)
        else:
            for operand in need.in_force(self._is_met):
                self._meet(operand, requirer)

    def _is_last_resort(self, choice: Requirement) -> bool:
        if not isinstance(choice, Relation):
            return False
        return not any(map(self._suits_gfx, _without_twins(self._candidates(choice))))

    def _preferred(self, need: Requirement) -> list[Offer]:
        candidates = self._candidates(need)
        name = need.name if isinstance(need, Relation) else ""
        exact = [offer for offer in candidates if offer.name == name]
        suitable = list(filter(self._suits_gfx, candidates))
        return exact or suitable or candidates[:1]

    def _is_met(self, need: Requirement) -> bool:
        return self._holds(need, lambda offer: self._taken.get(offer.name) is offer)

    def _holds(self, need: Requirement, counts: Callable[[Offer], bool]) -> bool:
        """Whether the archives that count meet a requirement."""
        if isinstance(need, Relation) or need.operator in _SINGLE:
            return any(map(counts, self._candidates(need)))
        if need.operator == "or":
            return any(self._holds(choice, counts) for choice in need.operands)
        return all(self._holds(part, counts) for part in need.in_force(self._is_met))

    def _candidates(self, need: Requirement) -> list[Offer]:
        """The archives that meet a requirement on their own."""
        if isinstance(need, Relation):
            providers = self._providers.get(need.name, ())
            return [offer for provided, offer in providers if self._rules.is_met(need, provided)]
        found, *others = map(self._candidates, need.operands)
        for other in others:
            if need.operator == "or":
                found += other
            elif need.operator == "without":
                found = [offer for offer in found if offer not in other]
            else:
                found = [offer for offer in found if offer in other]
        return found

    def _pick(self, candidates: list[Offer], need: object, requirer: str) -> Offer:
        preferred = _without_twins(candidates) or candidates
        names = sorted({offer.name for offer in preferred})
        if len(names) > 1:
            roots = f"the source's {self._source.format}s in {self._recipe_path}"
            raise RocmpackError(
                f"{requirer} needs {need}, which {' and '.join(names)} all provide",
                f"add one of them to {roots}, or skip the others",
            )
        version_key = cmp_to_key(self._rules.compare)
        return max(preferred, key=lambda offer: version_key(offer.version))

    def _unknown(self, name: str, hint: str) -> RocmpackError:
        absent = f"there is no {self._source.format} named {name} in {self._source.url}"
        return RocmpackError(f"{self._recipe_path}: {absent}", hint)


def pinned_twice(name: str, recipe_path: str) -> RocmpackError:
    hint = "add it to the skip list of the source that should not bring it"
    return RocmpackError(f"{recipe_path}: two sources bring an archive named {name}", hint)


def _may_provide(offer: Offer, name: str) -> bool:
    """A bundled copy must not stand in for a system library or its package."""
    return name == offer.name or name.partition("(")[0] not in _system_names()


@cache
def _system_names() -> set[str]:
    names = set(system_libraries())
    for provider in distros().libraries:
        names.update(map(provider.on, ("fedora", "el", "debian", "ubuntu")))
    return names


def _without_twins(offers: Iterable[Offer]) -> list[Offer]:
    return [offer for offer in offers if not _TWIN.search(offer.name)]
