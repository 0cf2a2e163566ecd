"""All output. Results go to standard output; progress, notes and errors go to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import click

from rocmpack.messages import RocmpackError, printable

if TYPE_CHECKING:
    from rocmpack.lint.rule import Finding

_COLOURS = {"error": "red", "warning": "yellow", "hint": "cyan", "note": "blue"}


def setting(name: str) -> str | None:
    """An option that commands share: from the command line, or else from its variable."""
    return _given(name) or os.environ.get(f"ROCMPACK_{name.upper()}") or None


def is_set(flag: str) -> bool:
    return bool(_given(flag))


def _given(name: str) -> str | None:
    context = click.get_current_context(silent=True)
    return context.meta.get(name) if context else None


def paint(text: str, meaning: str) -> str:
    """click removes the colour again where the stream is no terminal."""
    if os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=_COLOURS[meaning], bold=True)


def labelled(label: str, text: str) -> str:
    first, *rest = map(printable, text.split("\n"))
    return "\n  ".join([f"{paint(label, label)}: {first}", *rest])


def say(lines: Iterable[str]) -> None:
    """An account of what was done, which --quiet leaves out."""
    if not is_set("quiet"):
        answer(lines)


def answer(lines: Iterable[str]) -> None:
    click.echo("".join(f"{line}\n" for line in lines), nl=False)


def answer_json(data: object) -> None:
    import msgspec

    answer([json.dumps(msgspec.to_builtins(data), indent=2)])


def note(text: str) -> None:
    if not is_set("quiet"):
        click.echo(labelled("note", text), err=True)


def warn(text: str, hint: str = "") -> None:
    """What the user must hear even with --quiet."""
    click.echo(labelled("warning", text), err=True)
    if hint:
        click.echo(labelled("hint", hint), err=True)


def fail(error: RocmpackError) -> None:
    click.echo(labelled("error", error.message), err=True)
    click.echo(labelled("hint", error.hint), err=True)


def show(findings: "Sequence[Finding]", form: str = "text", unchecked: Sequence[str] = ()) -> None:
    from rocmpack.lint import output

    if form == "json":
        click.echo(output.as_json(findings, unchecked), nl=False)
        return
    for line in unchecked:
        note(f"not checked: {line}")
    if form == "github":
        click.echo(output.as_github(findings), nl=False)
    else:
        click.echo(output.as_text(findings, paint), nl=False)
        say([output.tally(findings)])


def status_of(findings: "Sequence[Finding]", strict: bool = False) -> int:
    has_error = any(finding.severity == "error" for finding in findings)
    return 1 if has_error or (strict and findings) else 0


def finish(
    findings: "Sequence[Finding]",
    form: str = "text",
    strict: bool = False,
    unchecked: Sequence[str] = (),
) -> NoReturn:
    """Print a report, and exit with the status that it calls for."""
    show(findings, form, unchecked)
    sys.exit(status_of(findings, strict))


def answer_each(results: Sequence[object], every: bool) -> None:
    """With --all the answer is a list, however many recipes there are."""
    answer_json(results if every else results[0])
