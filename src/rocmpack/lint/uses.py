"""What each path needs of the others, and which of that its package does not bring."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from rocmpack.gpu.kpack import Kpacks
from rocmpack.lint.contents import Contents
from rocmpack.plan.depends import own_interpreter
from rocmpack.tree.tree import Route

Way = Literal["path", "kernels", "links", "opens", "interpreter", "driver", "loader entry"]


class Use(Struct, frozen=True):
    user: str
    way: Way
    name: str  # a path, a library's name or a directory, as the way has it

    @property
    def is_optional(self) -> bool:
        """A sibling that is only opened, or that has one GPU's kernels, need not be required."""
        return self.way in ("opens", "kernels")

    def route_in(self, contents: Contents) -> Route | None:
        if self.way in ("links", "opens"):
            return contents.loader.find(self.name, contents.tree.get(self.user))
        if self.way == "driver":
            return contents.loader.find(self.name)
        if self.way == "interpreter":
            return own_interpreter(self.name, contents.tree)
        if self.way == "loader entry":
            file = contents.listing_files.get(self.name)
            return contents.tree.route(file) if file else None
        return contents.tree.route(self.name)


def uses_in(contents: Contents) -> Iterator[Use]:
    yield from _uses_of_binaries(contents)
    for link in contents.links:
        yield Use(link, "path", link)
    for script in contents.interpreted:
        yield Use(script.path, "interpreter", script.interpreter)
    for icd, driver in contents.icds.items():
        yield Use(icd, "driver", driver)
    for directory, names in contents.public.items():
        for name in sorted(names):
            yield Use(f"{directory}/{name}", "loader entry", directory)


def _uses_of_binaries(contents: Contents) -> Iterator[Use]:
    kpacks = Kpacks(contents.tree)
    for entry, elf in contents.binaries:
        for name in elf.needed:
            yield Use(entry.path, "links", name)
        for name in elf.opens:
            yield Use(entry.path, "opens", name)
        for route in kpacks.routes(entry):
            yield Use(entry.path, "kernels", route.end)


def absent_uses(contents: Contents) -> Iterator[tuple[Use, str]]:
    """Each use that is met only with a package that is not required, and the path that it lacks."""
    if not contents.owners or len(contents.packages) < 2:
        return
    for use in uses_in(contents):
        package = contents.owner(use.user)
        if use.is_optional or not (absent := contents.absent_step(package, use.route_in(contents))):
            continue
        # Without that package, the search may go on and find another copy.
        fallback = use.route_in(contents.alone(package))
        if not fallback or not fallback.entry:
            yield use, absent
