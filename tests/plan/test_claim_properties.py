"""Whatever is claimed, the packages divide the unsplit tree, and each works with its siblings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from rocmpack.lock.pins import Lock, Pin, PinnedSource, Pins
from rocmpack.plan.host import LICENCES, SYSTEM_GPU_IDS
from rocmpack.plan.planner import make_plan
from rocmpack.recipe.schema import Claim, Devel, Recipe
from rocmpack.system.ldconfig import listed_directories
from rocmpack.system.loader import Loader
from rocmpack.tree.entry import Elf, Entry
from rocmpack.tree.paths import PREFIX, basename, parent, within
from rocmpack.tree.tree import Tree, relative_target

GPUS = ["gfx90a", "gfx942", "gfx1100", "gfx1101"]
STEMS = ["libamdocl64", "libamdhip64", "librocblas", "libhsa", "libx"]
FILES = ["bin/tool", "include/x/x.h", "include/hip/hip.h", "lib/libx.a", "share/x/data"]
PATTERNS = [
    *("bin", "include", "include/x", "lib", "lib/private", "share", "share/doc", "links"),
    *("lib/*.so", "lib/*.so.1", "**/*.so.1.0", "lib/libamd*", "**/*gfx90a*", "links/1", "*/2"),
    *("/etc/ld.so.conf.d", "/etc/OpenCL", "share/hollow"),
]


@st.composite
def libraries(draw):
    """Each links some of the others, in circles too."""
    entries = []
    for stem in STEMS:
        directory = draw(st.sampled_from(["lib", "lib", "lib/private"]))
        needed = draw(st.lists(st.sampled_from(STEMS), unique=True, max_size=2))
        elf = Elf(
            soname=f"{stem}.so.1",
            needed=tuple(f"{name}.so.1" for name in needed if name != stem),
            runpath=(f"{PREFIX}/lib/private",),
            runpath_tag="runpath",
        )
        entries.append(Entry(f"{directory}/{stem}.so.1.0", "file", elf=elf))
    return entries


@st.composite
def trees(draw):
    entries = [Entry(path, "file") for path in (*FILES, "share/doc/x/LICENSE")]
    entries.append(Entry("share/hollow", "dir"))
    entries += draw(libraries())
    for gpu in draw(st.lists(st.sampled_from(GPUS), unique=True)):
        entries.append(Entry(f"lib/rocblas/library/TensileLibrary_lazy_{gpu}.dat", "file"))
    for number in range(draw(st.integers(0, 4))):
        path = f"{draw(st.sampled_from(['links', 'share', 'include']))}/{number}"
        places = {entry.path for entry in entries} | {parent(entry.path) for entry in entries}
        target = relative_target(f"/{path}", "/" + draw(st.sampled_from(sorted(places))))
        entries.append(Entry(path, "link", target=target))
    return tuple(entries)


def some_of(values):
    return st.lists(st.sampled_from(values), unique=True, min_size=1, max_size=3).map(tuple)


CLAIM_KEYS = st.one_of(
    st.fixed_dictionaries({"paths": some_of(PATTERNS)}),
    st.fixed_dictionaries({"libraries": some_of([f"{stem}.so.1" for stem in STEMS])}),
    st.fixed_dictionaries({"gfx": some_of(GPUS)}, optional={"paths": some_of(PATTERNS)}),
    st.fixed_dictionaries({"per": st.sampled_from(["family", "gfx"])}),
)


@st.composite
def plans(draw):
    """One plan with claims and one without, from the same lock."""
    pin = Pin("x", "x", "1", "1", "x.rpm", 1, "0" * 64, "MIT", 0, "", "")
    source = PinnedSource(
        url="https://example.invalid", prefix="/opt/rocm-6.1.0", digest="", rpm=(pin,)
    )
    pins = Pins(schema=3, release="6.1.0", pkgrel=1, main=source)
    lock = Lock(pins, {"x": draw(trees())}, {})
    tables = draw(st.lists(CLAIM_KEYS, min_size=1, max_size=4))
    claims = [Claim(f"part{number}{{gpu}}", **keys) for number, keys in enumerate(tables)]
    unsplit = Recipe(name="trial-bin")
    split = structs.replace(unsplit, package=tuple(claims), devel=Devel(merge=draw(st.booleans())))
    return make_plan(split, lock), make_plan(unsplit, lock)


def without_licences(entries):
    return {path: entry for path, entry in entries.items() if not within(path, LICENCES)}


def installed_trees(plan):
    for name in plan.packages:
        yield Tree(plan.entries_of(*plan.with_required(name)))


@pytest.mark.slow
@given(plans())
def test_packages_add_up_to_the_unsplit_tree_with_no_path_twice(both):
    plan, unsplit = both
    paths = [path for package in plan.packages.values() for path in package.paths]
    assert sorted(paths) == sorted(plan.tree.entries)
    together = plan.entries_of(*plan.packages)
    assert without_licences(together) == without_licences(unsplit.tree.entries)


@pytest.mark.slow
@given(plans())
def test_every_package_has_a_licence_text_and_something_else(both):
    plan, _ = both
    for name, package in plan.packages.items():
        if package.kind == "all-gpus":  # it only brings the others
            continue
        assert f"{LICENCES}/{name}/x/LICENSE" in package.paths
        own = without_licences({path: plan.tree.entries[path] for path in package.paths})
        assert {entry.kind for entry in own.values()} - {"dir"}


@pytest.mark.slow
@given(plans())
def test_no_link_dangles_in_a_package_with_those_that_it_requires(both):
    for tree in installed_trees(both[0]):
        links = [path for path, entry in tree.entries.items() if entry.kind == "link"]
        ends = {tree.route(path).end for path in links if not tree.resolve(path)}
        assert ends <= {SYSTEM_GPU_IDS}


@pytest.mark.slow
@given(plans())
def test_every_library_loads_in_a_package_with_those_that_it_requires(both):
    for tree in installed_trees(both[0]):
        loader = Loader(tree, listed_directories(tree))
        for entry in [entry for entry in tree.entries.values() if entry.elf]:
            assert [name for name in entry.elf.needed if not loader.find(name, entry)] == []
            if parent(entry.path) == f"{PREFIX}/lib":
                assert loader.find(basename(entry.path).removesuffix(".0"))
