"""The only changes that are made inside files, as one ordered list.

The draft's facts become those of the edited files, so that lint judges what is packaged.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct, structs

from rocmpack.gpu.targets import targets_to_keep
from rocmpack.lock.inventory import Edited, parse_inventory
from rocmpack.lock.pins import text_digest
from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft
from rocmpack.plan.slim import is_left_whole, pruned_entry
from rocmpack.plan.uses import build_files_in
from rocmpack.recipe.schema import in_force
from rocmpack.system.building import (
    corrections,
    lookalikes_in,
    usual_prefixes_in,
    with_path_replaced,
)
from rocmpack.system.distros import distros
from rocmpack.tree.entry import Entry, interpreter_of
from rocmpack.tree.paths import PREFIX, installed, shown, within
from rocmpack.tree.patterns import PathIndex, Patterns

_BINARY_SUFFIXES = (".a", ".o", ".bc", ".co", ".hsaco", ".kpack", ".kdb", ".pyc")


class ReplaceText(Struct, frozen=True):
    """Fails if none of the files holds `old`, or one of them is not text."""

    paths: tuple[str, ...]
    old: str
    new: str


class SetInterpreter(Struct, frozen=True):
    paths: tuple[str, ...]
    interpreter: str


class ClearStackFlag(Struct, frozen=True):
    paths: tuple[str, ...]
    offset: int  # where in the file the flag is


class Prune(Struct, frozen=True):
    paths: tuple[str, ...]
    gfx: tuple[str, ...]  # the targets whose code stays


Edit = ReplaceText | SetInterpreter | ClearStackFlag | Prune


class Asked(Struct, frozen=True):
    """One of the recipe's edits."""

    paths: tuple[str, ...]  # all the files that it names
    old: str
    new: str
    key: str  # a digest of it, of its files and of the edits before it
    found: Edited | None  # None until its files have been read


class Edits(Struct, frozen=True):
    in_order: tuple[Edit, ...]
    left_whole: list[str]  # libraries to prune whose GPU code is in an unknown form
    asked: tuple[Asked, ...] = ()
    mended: list[str] = []  # the files in which a path of another machine is rewritten

    @property
    def paths(self) -> set[str]:
        return {path for edit in self.in_order for path in edit.paths}

    def paths_of(self, kind: type[Edit]) -> list[str]:
        return [path for edit in self.in_order if isinstance(edit, kind) for path in edit.paths]

    @property
    def pruned(self) -> list[str]:
        return self.paths_of(Prune)


def plan_edits(draft: Draft) -> Edits:
    asked = tuple(_asked(draft))
    edits: list[Edit] = [_replace_text(draft, edit) for edit in asked]
    # What these hold by now is not known.
    unread = {path for edit in asked if edit.found is None for path in edit.paths}
    mending = list(_mend_paths(draft, unread))
    edits += mending
    edits += _relocate_paths(draft, unread)
    edits += _mend_line_ends(draft, unread)
    edits += _set_interpreters(draft)
    edits += _clear_stack_flags(draft)
    edits += _prune(draft)
    to_prune = draft.binaries() if draft.recipe.slim.prune_libraries else []
    return Edits(
        in_order=tuple(edits),
        left_whole=sorted(entry.path for entry in to_prune if is_left_whole(entry)),
        asked=asked,
        mended=sorted({path for edit in mending for path in edit.paths}),
    )


def _asked(draft: Draft) -> Iterator[Asked]:
    packaged = PathIndex(draft.entries)
    dropped = PathIndex(placement.entry.path for placement in draft.dropped)
    key = ""
    for edit in in_force(draft.recipe.edit, draft.release):
        paths = _files_to_edit(draft, packaged, edit.paths)
        if not paths and any(map(dropped.matching, edit.paths)):
            continue  # what it would mend is left out
        for path in paths:
            _refuse_binary(draft, draft.entries[path])
        inputs = (key, edit.old, edit.new, _identities(draft, paths))
        key = text_digest(ascii(inputs))
        found = draft.lock.pins.edits.get(key)
        yield Asked(tuple(paths), edit.old, edit.new, key, found)


def _identities(draft: Draft, paths: list[str]) -> list[object]:
    """What changes whenever the content of one of these files does."""
    digests = {pin.name: pin.content for pin in draft.lock.pins.archives}
    identities: list[object] = []
    for path in paths:
        file = draft.placements[path]
        archive = digests.get(file.archive)
        identities.append((path, archive, file.source, file.content))
    return identities


def _replace_text(draft: Draft, edit: Asked) -> ReplaceText:
    found = edit.found or Edited()
    holders = set(found.holders)
    paths = tuple(path for path in edit.paths if path in holders) or edit.paths
    lines = "\n".join(found.changed)
    changed = {entry.path: entry for entry in parse_inventory(lines)}
    for path in paths:
        entry = draft.entries[path]
        facts = changed.get(path, entry)
        interpreter = facts.interpreter
        if interpreter and not edit.found:  # the lock knows no more of the file than this
            line = f"#!{interpreter}\n"
            interpreter = interpreter_of(line.replace(edit.old, edit.new))
        text = entry.text.replace(edit.old, edit.new)
        entry = structs.replace(entry, text=text, interpreter=interpreter, mentions=facts.mentions)
        draft.change(entry)
    return ReplaceText(paths, edit.old, edit.new)


def _mend_paths(draft: Draft, unread: set[str]) -> Iterator[ReplaceText]:
    """Write the prefix where a CMake file or a .pc file has a directory of AMD's build machine."""
    files = defaultdict(list)
    for file in _with_paths(draft, unread):
        for correction in corrections(file, draft.tree).items():
            files[correction].append(file.path)
    for old, new in sorted(files, key=_turn, reverse=True):
        holders = []
        for path in files[old, new]:
            file = draft.entries[path]
            mended = with_path_replaced(file, old, new)
            if mended != file:
                draft.change(mended)
                holders.append(path)
        if holders:
            yield ReplaceText(tuple(holders), old, new)


def _turn(correction: tuple[str, str]) -> tuple[bool, str, str]:
    """A path comes before a shorter one that it starts with, and whole lines come last."""
    old, new = correction
    return old.startswith("/"), old, new


def _relocate_paths(draft: Draft, unread: set[str]) -> Iterator[ReplaceText]:
    """The plan stays under /opt/rocm, so the facts do too."""
    if not draft.recipe.prefix:
        return
    prefix = draft.recipe.prefix_at(draft.release)
    files = defaultdict(list)
    for file in _with_paths(draft, unread):
        for root in usual_prefixes_in(file):
            files[root].append(file.path)
    # All go by way of /opt/rocm, since the new prefix may start with any of them.
    for root in sorted(files, reverse=True):
        if root != PREFIX:
            yield ReplaceText(tuple(files[root]), root, PREFIX)
    holders = set(chain(*files.values()))
    if holders:
        yield ReplaceText(tuple(sorted(holders)), PREFIX, prefix)
        yield from _restore_lookalikes(draft, sorted(holders), prefix)


def _restore_lookalikes(draft: Draft, paths: list[str], prefix: str) -> Iterator[ReplaceText]:
    """Their start was replaced along with the prefix."""
    files = defaultdict(list)
    for path in paths:
        for lookalike in lookalikes_in(draft.entries[path]):
            files[lookalike].append(path)
    for lookalike in sorted(files, reverse=True):
        yield ReplaceText(tuple(files[lookalike]), lookalike.replace(PREFIX, prefix), lookalike)


def _with_paths(draft: Draft, unread: set[str]) -> Iterator[Entry]:
    for file in build_files_in(draft.tree):
        if file.path not in unread and within(file.path, PREFIX):
            yield file


def _mend_line_ends(draft: Draft, unread: set[str]) -> Iterator[ReplaceText]:
    scripts = []
    for entry in draft.active():
        interpreter = entry.interpreter.removesuffix("\r")
        if interpreter == entry.interpreter or entry.elf or entry.path in unread:
            continue
        draft.change(structs.replace(entry, interpreter=interpreter))
        scripts.append(entry.path)
    if scripts:
        yield ReplaceText(tuple(sorted(scripts)), "\r\n", "\n")


def _files_to_edit(draft: Draft, index: PathIndex, patterns: Iterable[str]) -> list[str]:
    """A link stands for its file, and a plain path may lead through links."""
    named = []
    for pattern in patterns:
        named += [installed(pattern), *index.matching(pattern)]
    ends = filter(None, map(draft.tree.resolve, named))
    return sorted({entry.path for entry in ends if entry.kind == "file"})


def _refuse_binary(draft: Draft, entry: Entry) -> None:
    if entry.elf or entry.path.endswith(_BINARY_SUFFIXES) or "\0" in entry.text:
        raise RocmpackError(
            f"{draft.recipe.path}: [[edit]] names {shown(entry.path)}, which is a binary",
            "narrow its paths to text files; to replace a whole file, use [[file]]",
        )


def _set_interpreters(draft: Draft) -> Iterator[SetInterpreter]:
    scripts = defaultdict(list)
    for entry in draft.active():
        for foreign, native in distros().foreign_interpreters.items():
            if entry.interpreter.startswith(foreign):
                scripts[native].append(entry.path)
                draft.change(structs.replace(entry, interpreter=native))
    for native, paths in sorted(scripts.items()):
        yield SetInterpreter(tuple(sorted(paths)), native)


def _clear_stack_flags(draft: Draft) -> Iterator[ClearStackFlag]:
    fixes = in_force(draft.recipe.clear_exec_stack, draft.release)
    named = Patterns(pattern for fix in fixes for pattern in fix.libraries)
    links = [link.path for link in draft.links() if link.path in named]
    behind_links = {draft.tree.route(link).end for link in links}
    for entry in sorted(draft.binaries(), key=lambda binary: binary.path):
        elf = entry.elf
        if elf and elf.stack_flags_at and (entry.path in named or entry.path in behind_links):
            cleared = structs.replace(elf, exec_stack=False, stack_flags_at=0)
            draft.change(structs.replace(entry, elf=cleared))
            yield ClearStackFlag((entry.path,), elf.stack_flags_at)


def _prune(draft: Draft) -> Iterator[Prune]:
    slim = draft.recipe.slim
    pruned = []
    for entry in draft.binaries() if slim.prune_libraries else ():
        if smaller := pruned_entry(entry, slim.gfx):
            draft.change(smaller)
            pruned.append(entry.path)
    if pruned:
        yield Prune(tuple(sorted(pruned)), targets_to_keep(slim.gfx))
