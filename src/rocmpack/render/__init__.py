"""A plan as the text of the files in `out/NAME`."""

import hashlib
import re
from functools import cache
from importlib.resources import files

import jinja2

from rocmpack.plan import Plan
from rocmpack.render import quote
from rocmpack.render.arch import OPTIONS, arch_base, full_version
from rocmpack.render.spec import rpm_base
from rocmpack.render.srcinfo import srcinfo
from rocmpack.render.steps import PRUNER, steps_of
from rocmpack.render.watch import nvchecker_entry


def render(plan: Plan) -> dict[str, bytes]:
    name, base, steps = plan.recipe.name, arch_base(plan), steps_of(plan)
    scripts = local_sources(plan)
    sums = {script: hashlib.sha256(content).hexdigest() for script, content in scripts.items()}
    shared = {
        "recipe": plan.recipe,
        "pins": plan.lock.pins,
        "sources": plan.sources,
        "local_sources": sums,
        "version": full_version(plan),
        "steps": steps,
    }
    texts = {
        "PKGBUILD": fill("PKGBUILD", **shared, base=base, options=OPTIONS),
        ".SRCINFO": srcinfo(plan, base, sums),
        f"{name}.spec": fill("spec", **shared, base=rpm_base(plan)),
        f"{name}.rpmlintrc": fill("rpmlintrc"),
        "LICENSE": fill("LICENSE", recipe=plan.recipe),
        ".gitignore": fill("gitignore"),
        ".nvchecker.toml": nvchecker_entry(plan),
    }
    return {**{file: text.encode() for file, text in texts.items()}, **scripts}


def local_sources(plan: Plan) -> dict[str, bytes]:
    """Scripts that the build needs beside the rpms, so that it needs no rocmpack."""
    return {PRUNER: files("rocmpack").joinpath("elf/pruner.py").read_bytes()} if plan.edits.pruned else {}


def fill(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.j2").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files("rocmpack.templates").joinpath(name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        # Jinja's usual delimiters all occur in bash or in spec macros.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<{",
        variable_end_string="}>",
        comment_start_string="<#",
        comment_end_string="#>",
    )
    environment.filters |= {"word": quote.word, "phrase": quote.phrase, "spec_text": quote.spec_text, "nest": _nested}
    return environment


def _nested(script: str) -> str:
    """Indent a script into a function. Here-documents start their lines with a tab, and stay."""
    return re.sub(r"^(?=[^\t\n])", "  ", script, flags=re.MULTILINE)
