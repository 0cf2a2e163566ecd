"""What archives want from outside their repository, and so from the distro."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from rocmpack.messages import printable
from rocmpack.system.distros import distros, system_libraries
from rocmpack.upstream.indexes.repository import Offer
from rocmpack.upstream.indexes.requirement import Capability, Requirement

# Sonames and programs are found in the files themselves, and the rest is rpm's own business.
_NO_PACKAGE = re.compile(r"/|[^()]*\.so[.(]|[^()]*\.so$|(rpmlib|rtld|config|user|group)\(")
_ARCHITECTURE = "(x86-64)"


def is_the_distros(capability: str) -> bool:
    """Whether this is a system library or its package. A bundled copy must not stand in for it."""
    return capability.partition("(")[0] in _system_names()


@cache
def _system_names() -> frozenset[str]:
    names = set(system_libraries())
    for provider in distros().libraries:
        names.update(map(provider.on, ("fedora", "el", "debian", "ubuntu")))
    return frozenset(names - {""})


class Outside:
    def __init__(self, offers: Iterable[Offer], chosen: Collection[str]) -> None:
        self._chosen = chosen
        self._inside: set[str] = set()
        for offer in offers:
            provided = (capability.name for capability in offer.provides)
            self._inside.update(name for name in provided if not is_the_distros(name))
            self._inside.add(offer.name)

    def among(self, needs: Iterable[Requirement]) -> tuple[str, ...]:
        """Names without versions, in order. The members of a choice are joined by ` | `."""
        names: set[str] = set()
        for need in needs:
            names.update(self._names(need))
        return tuple(sorted(map(printable, names)))

    def _names(self, need: Requirement) -> Iterator[str]:
        if isinstance(need, Capability):
            name = need.name.removesuffix(_ARCHITECTURE)
            if name and name not in self._inside and not _NO_PACKAGE.match(name):
                yield name
        elif need.operator == "or":
            choices = [next(self._names(choice), "") for choice in need.operands]
            if all(choices):
                yield " | ".join(dict.fromkeys(choices))
        else:
            for operand in self._in_force(need.operator, need.operands):
                yield from self._names(operand)

    def _in_force(self, operator: str, operands: tuple[Requirement, ...]) -> Iterable[Requirement]:
        if operator == "and":
            return operands
        what, condition, *otherwise = operands
        if operator in ("with", "without"):
            return [what]
        holds = isinstance(condition, Capability) and condition.name in self._chosen
        return [what] if holds == (operator == "if") else otherwise
