"""GPUs as people type them: targets, families, the names of cards, and lists of those."""

import re
from functools import cache

from rocmpack.data import load
from rocmpack.gpu.targets import gpus_of, in_order, targets, without_features
from rocmpack.messages import RocmpackError, printable, suggestion

_USUAL_HINT = "rocminfo prints the target of a GPU, such as gfx90a"
_TYPED_GPU = re.compile(r"(gfx[0-9a-f]+)(?:-strict|v\d)?((?:[:-](?:xnack|sramecc)[+-])*)")
_TYPED_FAMILY = re.compile(r"(gfx[0-9a-f]+x?)(?:-all|-dgpu|-dcgpu|-igpu)?")
# A card's name has spaces in it, so a space only parts a target from what is beside it.
_SEPARATORS = re.compile(r"[,;\n]|(gfx[^\s,;]*)", re.IGNORECASE)
_FEATURE = re.compile(r"(?:xnack|sramecc)[+-]")
_BRANDS = re.compile(r"\((?:tm|r)\)|amd|radeon|instinct|graphics|\b(?:rx|ai|pro)|[^a-z0-9]")


@cache
def cards() -> dict[str, tuple[str, ...]]:
    """The names of the common cards, by GPU."""
    return load("cards", dict[str, tuple[str, ...]])


def cards_of(gpu: str) -> tuple[str, ...]:
    return cards().get(without_features(gpu), ())


def parse_gpus(text: str, where: str = "--gfx", *, features: bool = False) -> tuple[str, ...]:
    """The GPUs that a text names. With `features`, gfx90a:xnack+ stays apart from gfx90a."""
    gpus: list[str] = []
    for item in _SEPARATORS.split(text):
        if item and not item.isspace():
            gpus += _parse_one(item.strip(), where, features)
    if not gpus:
        raise RocmpackError(f"{where}: no GPU is named", _USUAL_HINT)
    return in_order(gpus)


def _parse_one(word: str, where: str, features: bool) -> tuple[str, ...]:
    folded = word.lower()
    known = targets().known
    typed = _TYPED_GPU.fullmatch(folded)
    if typed and typed[1] in known:
        stated = _FEATURE.findall(typed[2]) if features else []
        return (":".join([typed[1], *sorted(stated)]),)
    if family := _TYPED_FAMILY.fullmatch(folded):
        members = tuple(gpu for gpu in gpus_of(family[1]) if gpu in known)
        if members:
            return members
    if gpu := _gpus_by_card().get(_model(word)):
        return (gpu,)
    # Cards with similar names have different targets, so a near name is no safe guess.
    hint = f"rocmpack does not know that card; {_USUAL_HINT}"
    if folded.startswith("gfx"):
        hint = suggestion(word, known, _USUAL_HINT)
    raise RocmpackError(f"{where}: {printable(word)} is not a GPU target", hint)


@cache
def _gpus_by_card() -> dict[str, str]:
    gpus = {}
    for gpu, names in cards().items():
        for name in names:
            gpus[_model(name)] = gpu
    return gpus


def _model(card: str) -> str:
    """`7900xtx` for `AMD Radeon RX 7900 XTX`."""
    return _BRANDS.sub("", card.lower())
