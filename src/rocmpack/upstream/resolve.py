"""The closure of a source's roots, with no solver: exact names, then Provides, then choices.

What the repository lacks is left to the distro.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cmp_to_key

from rocmpack.gpu.targets import gpus_in_name
from rocmpack.messages import RocmpackError, nearest, printable, suggestion
from rocmpack.recipe.schema import Source
from rocmpack.system.relations import Relation
from rocmpack.tree.patterns import matches_any
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.indexes.requirement import Requirement, Rich, VersionRules
from rocmpack.upstream.stock import Stock, without_twins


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
        self.skipped: set[str] = set()
        self.other_gpus: set[str] = set()  # the archives that were required, and left out for gfx
        self.stock = Stock(rules)
        self._given = {offer.name: offer for offer in given}
        self._taken = ChainMap(self.chosen, self._given)
        self._source = source
        self._recipe_path = recipe_path
        self._gfx = set(gfx)
        # Each need is held with the archive that has it.
        self._undecided: list[tuple[Requirement, Offer]] = []
        self._demands: dict[str, list[tuple[Relation, Offer]]] = defaultdict(list)

        self._take_stock(offers)
        self._check_skips()
        self._close_roots()
        while self._withdraw_misfit():
            self._close_roots()
        if not self.chosen:
            message = f"{recipe_path} skips every {source.format} that it asks for"
            raise RocmpackError(message, "shorten the source's skip list")

    def notes(self) -> Iterator[str]:
        """Where no version of a name suits all that ask for it."""
        for name, demands in self._demands.items():
            version = self._taken[name].version
            for need, requirer in demands:
                if not self._is_met(need):
                    yield f"{requirer.name} asks for {need}, but gets {version}"

    def add_holder(self, soname: str, holders: Iterable[str]) -> Offer | None:
        """Take the archive that has what AMD's own dependencies miss, if there is one."""
        named = self.stock.named
        candidates = self.stock.candidates(Relation(f"{soname}()(64bit)"))
        if not candidates:
            for name in sorted(holders):
                candidates += named.get(name, ())
        if any(offer.name in self._taken for offer in candidates):
            return None
        plain = self._suitable(without_twins(candidates))
        if not plain:
            return None
        holder = self._pick(plain, soname, "a library")
        self._take(holder)
        # A host archive has the library alone. The one without that word adds its kernels.
        whole = holder.name.replace("-host", "")
        if whole in named:
            self._take(self._pick(named[whole], soname, "a library"))
        self._settle()
        return holder

    def left_to_distro(self, needs: Iterable[Requirement]) -> tuple[str, ...]:
        """Names without versions, in order."""
        names = set()
        for need in needs:
            for name in self.stock.lacking(need, self._is_met):
                names.add(printable(name))
        return tuple(sorted(names))

    def spare_provider(self, capability: str) -> str:
        """The archive that was not taken and provides this."""
        providers = without_twins(self.stock.providers_in_any_case(capability))
        names = {offer.name for offer in providers}
        return min(names - self._taken.keys(), default="")

    def _take_stock(self, offers: Iterable[Offer]) -> None:
        for offer in offers:
            if offer.name in self._given:
                if offer.checksum is None:  # a tarball is always a root
                    raise pinned_twice(offer.name, self._recipe_path)
            elif matches_any(offer.name, self._source.skip):
                self.skipped.add(offer.name)
                self.stock.add(offer, is_skipped=True)
            else:
                self.stock.add(offer)
        for offer in self._given.values():
            self.stock.add(offer)

    def _check_skips(self) -> None:
        for pattern in self._source.skip:
            is_used = any(matches_any(name, [pattern]) for name in self.skipped)
            if is_used or "*" in pattern:
                continue
            meant = nearest(pattern, self.stock.named, 0.85)
            if meant:
                raise self._unknown(pattern, f"did you mean {meant}?")

    def _close_roots(self) -> None:
        self.chosen.clear()
        self.other_gpus.clear()
        self._undecided.clear()
        self._demands.clear()
        for name in self._source.roots:
            if not self._take_root(name) and name not in self.skipped:
                otherwise = f"name one of this release's {self._source.format}s"
                raise self._unknown(name, suggestion(name, self.stock.named, otherwise))
        for name in self._source.optional:
            self._take_root(name)
        self._settle()

    def _take_root(self, name: str) -> bool:
        """False if nothing has that name, in any letter case, or provides it."""
        named = self.stock.named
        spellings = {known.casefold(): known for known in named}
        spelling = name if name in named else spellings.get(name.casefold(), "")
        candidates = named.get(spelling) or self.stock.candidates(Relation(name))
        if not candidates:
            return False
        root = self._pick(candidates, name, "the recipe")
        if root.name in self._given:
            raise pinned_twice(root.name, self._recipe_path)
        self._take(root)
        return True

    def _withdraw_misfit(self) -> bool:
        """Forget a version that was chosen before it was known that another suits everyone."""
        for name, demands in self._demands.items():
            fitting = set(self.stock.named[name])
            for need, _ in demands:
                fitting &= set(self.stock.candidates(need))
            taken = self._taken[name]
            if fitting and taken not in fitting:
                self.stock.withdraw(taken)
                return True
        return False

    def _take(self, offer: Offer) -> None:
        waiting = [offer] if self._choose(offer) else []
        while waiting:
            requirer = waiting.pop()
            for need in requirer.requires:
                if isinstance(need, Rich) or need.name not in self.stock.named:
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
        if not self._gfx:
            return True
        gpus = gpus_in_name(offer.name)
        return not gpus or not self._gfx.isdisjoint(gpus)

    def _suitable(self, offers: Iterable[Offer]) -> list[Offer]:
        return [offer for offer in offers if self._suits_gfx(offer)]

    def _best_of_name(self, need: Relation, requirer: Offer) -> Offer:
        versions = self.stock.named[need.name]
        candidates = self.stock.candidates(need)
        fitting = [offer for offer in versions if offer in candidates]
        return self._pick(fitting or versions, need, requirer.name)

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
        if isinstance(need, Relation) or need.is_single:
            candidates = self._preferred(need)
            if candidates:
                self._take(self._pick(candidates, need, requirer.name))
        elif need.operator == "or":
            offered = [choice for choice in need.operands if self._is_offered(choice)]
            if offered:
                first = min(offered, key=self._is_last_resort)
                self._meet(first, requirer)
        else:
            for operand in need.in_force(self._is_met):
                self._meet(operand, requirer)

    def _is_last_resort(self, choice: Requirement) -> bool:
        if isinstance(choice, Rich):
            return False
        plain = without_twins(self.stock.candidates(choice))
        return not self._suitable(plain)

    def _preferred(self, need: Requirement) -> list[Offer]:
        candidates = self.stock.candidates(need)
        if isinstance(need, Relation):
            exact = [offer for offer in candidates if offer.name == need.name]
            if exact:
                return exact
        return self._suitable(candidates) or candidates[:1]

    def _is_met(self, need: Requirement) -> bool:
        return self._holds(need, self._is_taken)

    def _is_offered(self, need: Requirement) -> bool:
        return self._holds(need, lambda _: True)

    def _is_taken(self, offer: Offer) -> bool:
        return self._taken.get(offer.name) is offer

    def _holds(self, need: Requirement, counts: Callable[[Offer], bool]) -> bool:
        """Whether the archives that count meet a requirement."""
        if isinstance(need, Relation) or need.is_single:
            candidates = self.stock.candidates(need)
            return any(counts(offer) for offer in candidates)
        if need.operator == "or":
            return any(self._holds(choice, counts) for choice in need.operands)
        parts = need.in_force(self._is_met)
        return all(self._holds(part, counts) for part in parts)

    def _pick(self, candidates: list[Offer], need: object, requirer: str) -> Offer:
        preferred = without_twins(candidates) or candidates
        names = sorted({offer.name for offer in preferred})
        if len(names) > 1:
            roots = f"the source's {self._source.format}s in {self._recipe_path}"
            raise RocmpackError(
                f"{requirer} needs {need}, which {' and '.join(names)} all provide",
                f"add one of them to {roots}, or skip the others",
            )
        version_key = cmp_to_key(self.stock.rules.compare)
        return max(preferred, key=lambda offer: version_key(offer.version))

    def _unknown(self, name: str, hint: str) -> RocmpackError:
        absent = f"there is no {self._source.format} named {name} in {self._source.url}"
        return RocmpackError(f"{self._recipe_path}: {absent}", hint)


def pinned_twice(name: str, recipe_path: str) -> RocmpackError:
    hint = "add it to the skip list of the source that should not bring it"
    return RocmpackError(f"{recipe_path}: two sources bring an archive named {name}", hint)
