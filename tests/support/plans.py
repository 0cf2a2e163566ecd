"""What a project's plan says, for the tests that are about decisions and not about their form."""

from rocmpack.repo.workspace import Workspace
from rocmpack.tree.paths import installed, shown


def plan_of(project):
    return Workspace(project.root).plan(project.name)


def package_of(project, path):
    return plan_of(project).placements[installed(path)].package


def files_of(project, package):
    """Its files and links, less the copies of licence texts."""
    plan = plan_of(project)
    placements = [plan.placements[path] for path in plan.packages[package].paths]
    return {
        shown(placement.entry.path)
        for placement in placements
        if placement.entry.kind != "dir" and not placement.copy_of
    }


def declared(project, key):
    """Each Arch package's values for a key of `.SRCINFO`, less the reasons of optdepends."""
    values = {}
    for section in (project.out / ".SRCINFO").read_text().split("pkgname = ")[1:]:
        name, *lines = section.splitlines()
        own = [line.partition(" = ")[2] for line in lines if line.startswith(f"\t{key} = ")]
        values[name] = [value.partition(": ")[0] for value in own]
    return values
