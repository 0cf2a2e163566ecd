"""The only changes that are made inside files, as one ordered list.

The draft's facts become those of the edited files, so that lint judges what is packaged.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from rocmpack.gpu.targets import targets_to_keep
from rocmpack.messages import RocmpackError
from rocmpack.plan.draft import Draft
from rocmpack.plan.slim import is_left_whole, pruned_entry
from rocmpack.recipe.schema import in_force
from rocmpack.system.distros import distros
from rocmpack.tree.entry import Entry, interpreter_of
from rocmpack.tree.paths import installed, shown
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


class Edits(Struct, frozen=True):
    in_order: tuple[Edit, ...]
    left_whole: list[str]  # libraries to prune whose GPU code is in an unknown form

    @property
    def paths(self) -> set[str]:
        return {path for edit in self.in_order for path in edit.paths}

    def paths_of(self, kind: type[Edit]) -> list[str]:
        return [path for edit in self.in_order if isinstance(edit, kind) for path in edit.paths]

    @property
    def pruned(self) -> list[str]:
        return self.paths_of(Prune)


def plan_edits(draft: Draft) -> Edits:
    edits: list[Edit] = [*_replace_texts(draft), *_set_interpreters(draft)]
    edits += _clear_stack_flags(draft)
    slim = draft.recipe.slim
    pruned = []
    left_whole = []
    for entry in draft.binaries() if slim.prune_libraries else ():
        if smaller := pruned_entry(entry, slim.gfx):
            draft.change(smaller)
            pruned.append(entry.path)
        elif is_left_whole(entry):
            left_whole.append(entry.path)
    if pruned:
        edits.append(Prune(tuple(sorted(pruned)), targets_to_keep(slim.gfx)))
    return Edits(tuple(edits), sorted(left_whole))


def _replace_texts(draft: Draft) -> Iterator[ReplaceText]:
    packaged = PathIndex(draft.entries)
    dropped = PathIndex(placement.entry.path for placement in draft.dropped)
    for edit in in_force(draft.recipe.edit, draft.release):
        paths = _files_to_edit(draft, packaged, edit.paths)
        if not paths and any(map(dropped.matching, edit.paths)):
            continue  # what it would mend is left out
        for path in paths:
            entry = draft.entries[path]
            _refuse_binary(draft, entry)
            text = entry.text.replace(edit.old, edit.new)
            first_line = f"#!{entry.interpreter}\n".replace(edit.old, edit.new)
            interpreter = entry.interpreter and interpreter_of(first_line)
            draft.change(structs.replace(entry, text=text, interpreter=interpreter))
        yield ReplaceText(tuple(paths), edit.old, edit.new)


def _files_to_edit(draft: Draft, index: PathIndex, patterns: Iterable[str]) -> list[str]:
    """A link stands for its file, and a plain path may lead through links."""
    named = []
    for pattern in patterns:
        named += [installed(pattern), *index.matching(pattern)]
    ends = filter(None, map(draft.tree.resolve, named))
    return sorted({entry.path for entry in ends if entry.kind == "file"})


def _refuse_binary(draft: Draft, entry: Entry) -> None:
    """The lock does not know every binary, so `stage` and the builds look too."""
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
    behind_links = {draft.tree.route(link.path).end for link in draft.links() if link.path in named}
    for entry in sorted(draft.binaries(), key=lambda binary: binary.path):
        elf = entry.elf
        if elf and elf.stack_flags_at and (entry.path in named or entry.path in behind_links):
            cleared = structs.replace(elf, exec_stack=False, stack_flags_at=0)
            draft.change(structs.replace(entry, elf=cleared))
            yield ClearStackFlag((entry.path,), elf.stack_flags_at)
