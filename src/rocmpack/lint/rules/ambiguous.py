"""Rules for what a recipe may say, although it probably means something else."""

from collections import Counter

from rocmpack.lint.rule import Problem, Problems, rule
from rocmpack.messages import printable
from rocmpack.plan.planner import Plan
from rocmpack.recipe.problems import placeholder_problems, plain_paths
from rocmpack.recipe.schema import File, Link, in_force
from rocmpack.tree.paths import installed, shown


@rule("unknown-placeholder", "warning", "recipe")
def unknown_placeholder(plan: Plan) -> Problems:
    """A path in the recipe has a `{word}` that is no placeholder, so the braces are in its name."""
    typed = plan.recipe.written or plan.recipe
    targets = [link.target for link in typed.link]
    for path in plain_paths(typed) + targets:
        for cause, hint in placeholder_problems(typed, [path]):
            subject = printable(path)
            yield Problem(subject, f"in {subject}, {cause}", hint)


@rule("closing-slash", "warning", "recipe")
def closing_slash(plan: Plan) -> Problems:
    """The path of a `[[link]]`, or of a `[[file]]` with `text`, ends in a slash.

    There is no name to put inside that directory, so the path is taken without its slash.
    """
    for table in _files_and_links(plan):
        if table.slashed:
            path = printable(table.path)
            message = f"{path}/ is a directory's path, and is taken as {path}"
            yield Problem(path, message, "add the file's name, or remove the slash")


@rule("repeated-path", "warning", "recipe")
def repeated_path(plan: Plan) -> Problems:
    """Several tables make one path in this release. A link beats a file, and else the last wins."""
    counts = Counter(installed(table.path) for table in _files_and_links(plan))
    for path, count in counts.items():
        if count > 1:
            message = f"{count} tables make {shown(path)}, and only one counts"
            yield Problem(shown(path), message, "keep one, or give each its own releases")


def _files_and_links(plan: Plan) -> list[File | Link]:
    tables: list[File | Link] = [*plan.recipe.file, *plan.recipe.link]
    return [table for table in in_force(tables, plan.release) if not table.inherited]
