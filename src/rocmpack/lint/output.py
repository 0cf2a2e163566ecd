"""Findings as text for people, JSON for programs, and annotations for GitHub."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec import structs

from rocmpack.lint.rule import Finding
from rocmpack.messages import counted, printable

Paint = Callable[[str, str], str]


def as_text(findings: Sequence[Finding], paint: Paint) -> str:
    """Neighbours with the same hint share it."""
    files = {finding.file for finding in findings}
    names_files = len(files) > 1 or any(finding.line for finding in findings)
    lines: list[str] = []
    for (_, hint), neighbours in groupby(findings, lambda finding: (finding.rule, finding.hint)):
        for finding in neighbours:
            lines += _described(finding, names_files, paint)
        lines += [f"{paint('hint', 'hint')}: {printable(hint)}", ""]
    return "".join(f"{line}\n" for line in lines)


def _described(finding: Finding, names_file: bool, paint: Paint) -> Iterator[str]:
    first, *details = map(printable, finding.message.split("\n"))
    if finding.line:
        first = f"{printable(finding.file)}:{finding.line}: {first}"
    elif names_file and finding.file not in first:
        first = f"{printable(finding.file)}: {first}"
    label = paint(f"{finding.severity}[{finding.rule}]", finding.severity)
    yield f"{label}: {first}"
    for detail in details:
        yield f"  {detail}"


def tally(findings: Sequence[Finding]) -> str:
    if not findings:
        return "No findings"
    errors = counted(count(findings, "error"), "error")
    warnings = counted(count(findings, "warning"), "warning")
    return f"{errors}, {warnings}"


def count(findings: Sequence[Finding], severity: str) -> int:
    return sum(finding.severity == severity for finding in findings)


def as_json(findings: Sequence[Finding], unchecked: Sequence[str] = ()) -> str:
    report = {
        "findings": [structs.asdict(finding) for finding in findings],
        "errors": count(findings, "error"),
        "warnings": count(findings, "warning"),
        "unchecked": list(unchecked),
    }
    return json.dumps(report, indent=2) + "\n"


def as_github(findings: Sequence[Finding]) -> str:
    return "".join(map(_annotation, findings))


def _annotation(finding: Finding) -> str:
    place = "file=" + _escaped(finding.file).replace(":", "%3A").replace(",", "%2C")
    if finding.line:
        place += f",line={finding.line}"
    lines = [*finding.message.split("\n"), f"hint: {finding.hint}"]
    message = "%0A".join(map(_escaped, lines))
    return f"::{finding.severity} {place},title={finding.rule}::{message}\n"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
