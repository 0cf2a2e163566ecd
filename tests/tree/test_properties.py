import fnmatch

from hypothesis import given
from hypothesis import strategies as st

from rocmpack.lock.inventory import format_inventory, parse_inventory
from rocmpack.lock.pins import parse_lock
from rocmpack.messages import RocmpackError
from rocmpack.recipe.parse import parse_recipe, shipped_names, shipped_text
from rocmpack.tree.entry import Elf, Entry
from rocmpack.tree.patterns import Patterns
from support.damage import components, edits, mutated, names
from support.needing import CHECKOUT
from support.project import snapshot

LOCK = CHECKOUT / "tests/released/format-1/recipes/rocm-demo-bin.lock"
LOCK_FILES = {path: data for path, data in snapshot(LOCK).items() if data}
SPECIAL_TO_A_SHELL = set("$`\"'\\ \n;&|<>()")

name_lists = st.lists(names, max_size=3).map(tuple)
elves = st.builds(
    Elf,
    soname=names,
    needed=name_lists,
    runpath=name_lists,
    opens=name_lists,
    program=st.booleans(),
    gpu_code=st.just((("gfx90a", 5),)),
)
entries = st.builds(
    Entry, path=components, kind=st.just("file"), target=names, text=names, elf=st.none() | elves
)


def outcome(parse, *arguments):
    """What a parser gives, or None if it refuses with a hint."""
    try:
        return parse(*arguments)
    except RocmpackError as error:
        assert error.hint
        return None


@given(entries)
def test_inventory_round_trips_any_name(entry):
    text = format_inventory([entry])
    assert text.isascii()
    assert parse_inventory(text) == (entry,)


@given(edits, st.sampled_from(sorted(LOCK_FILES)))
def test_damage_to_a_lock_never_gives_other_facts(changes, name):
    damaged = outcome(parse_lock, LOCK_FILES | {name: mutated(LOCK_FILES[name], changes)}, "lock")
    whole = parse_lock(LOCK_FILES, "lock")
    facts = set(damaged.inventories.values()) if damaged else None
    assert facts in (None, set(whole.inventories.values()))


@given(edits, st.sampled_from(shipped_names()))
def test_damage_to_a_recipe_never_gives_a_traceback(changes, name):
    recipe = outcome(parse_recipe, mutated(shipped_text(name).encode(), changes), "recipe")
    assert recipe is None or recipe.source


@given(st.text("ab/.-" * 4 + "$`; (\\", max_size=4))
def test_url_is_taken_only_if_a_shell_reads_it_as_text(tail):
    url = f"https://host/{tail}z"
    text = f"name = 'a'\n[source]\nurl = '{url}'\nrpms = ['a']"
    is_taken = outcome(parse_recipe, text.encode(), "recipe") is not None
    assert is_taken == SPECIAL_TO_A_SHELL.isdisjoint(tail)


def matches_slowly(globs, path):
    if not globs:
        return True
    if globs[0] == "**":
        return any(matches_slowly(globs[1:], path[skip:]) for skip in range(len(path) + 1))
    if not path or not fnmatch.fnmatchcase(path[0], globs[0]):
        return False
    return matches_slowly(globs[1:], path[1:])


any_globs = st.lists(st.sampled_from(["a", "b", "*", "a*", "**"]), min_size=1, max_size=4)
patterns = any_globs.filter(lambda globs: globs[-1] != "**")
paths = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=5)


@given(st.lists(patterns, max_size=4), st.lists(paths, min_size=1, max_size=8))
def test_first_matching_pattern_is_found(patterns, paths):
    compiled = Patterns("/".join(globs) for globs in patterns)
    for path in paths:
        matching = [index for index, globs in enumerate(patterns) if matches_slowly(globs, path)]
        assert compiled.first("/opt/rocm/" + "/".join(path)) == min(matching, default=None)
