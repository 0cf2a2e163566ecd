"""What came of a check. A failure that the host or a waiver accounts for is not the packages'."""

import posixpath
import re
from collections.abc import Iterator
from itertools import product
from typing import Literal

from msgspec import Struct

from rocmpack.messages import printable, some
from rocmpack.plan.unpack import moved
from rocmpack.recipe.schema import in_force
from rocmpack.system.distros import Provider, for_building, system_libraries
from rocmpack.system.rocm import rocm_library
from rocmpack.tree.paths import PREFIX, basename, parent, shown, within
from rocmpack.trial.checks import Check, Kind
from rocmpack.trial.packages import Packages
from rocmpack.trial.sandbox import Outcome

Verdict = Literal["passed", "failed", "skipped"]

VERDICTS: tuple[Verdict, ...] = ("passed", "failed", "skipped")

_LONGEST_ERROR = 400
_ERROR = re.compile(r"^.*(?:\berror\b|not found|No such file|Can't|cannot).*$", re.I | re.M)
_CMAKE_ERROR = re.compile(r"^CMake Error.*\n((?:(?:  .*)?\n)+)", re.M)
_UNOPENED = re.compile(r"([^\s:/]+): cannot open shared object file")
_TOO_OLD = re.compile(r"/(?:usr/)?lib\S*/([^/\s]+): version `(\S+)' not found")
_STACK = re.compile(r"([^\s:]+): cannot enable executable stack")
_FILE_NAME = re.compile(r"[\w+./-]*\w\.?[\w+-]*")
# How the build tools say what they lack, and what lint calls that.
_NOT_FOUND = {
    r"'([^' ]+)' file not found": "{}",
    r'configuration file (?:provided by|for package) "([^" ]+)"': "cmake({})",
    r"Could NOT find (\w+)": "cmake({})",
    r"Package '([^' ]+)', required by": "pkgconfig({})",
    r"env: .(perl).: No such file": "{}",
}
_BUILD_RULES = (
    "missing-build-file",
    "unresolved-build-dependency",
    "build-host-path",
    "incomplete-compiler",
)
_MISSING_KERNELS = ("uneven-gpu-support", "no-kernel-data", "missing-kpack")
_HINTS: dict[Kind, str] = {
    "load": "run rocmpack lint, which may name the cause; a [[rule]] can leave the library out",
    "compile": "see that no [[rule]], [[package]] or [keep] takes comgr or the bitcode from hiprtc",
    "build": "mend the file with an [[edit]], add what it lacks, or leave it out with a [[rule]]",
    "kernels": "rocmpack gpus shows what the library has; if it is pruned, add this GPU to [slim]",
}


class Result(Struct, frozen=True):
    check: Kind
    subject: str
    result: Verdict
    detail: str
    package: str
    command: str = ""
    hint: str = ""


def result_of(check: Check, verdict: Verdict, detail: str, hint: str = "") -> Result:
    detail = printable(" ".join(detail.split()))[:_LONGEST_ERROR]
    return Result(check.kind, check.subject, verdict, detail, check.package, check.script, hint)


def judge_lack(check: Check, packages: Packages, is_named: bool) -> Result:
    """For a library that has no kernels for the check's GPU."""
    lack = f"{check.lacks} has no kernels for {check.gpu}"
    if check.is_elsewhere:
        hint = "they are in another package; let this GPU's [[package]], or runtime, have them"
        return result_of(check, "failed", f"{lack} in {some(sorted(check.present))}", hint)
    for rule in _MISSING_KERNELS:
        if waived := _waived(check, packages, rule, check.lacks, lack):
            return waived
    if not is_named:
        return result_of(check, "skipped", f"{lack}, which --gfx would make a failure")
    hint = f"name another GPU, leave the library out, or waive uneven-gpu-support for {check.lacks}"
    return result_of(check, "failed", lack, hint)


def judge(check: Check, outcome: Outcome, packages: Packages) -> Result:
    if outcome.status == 0:
        return _ended_well(check, outcome.output)
    if outcome.status is None or outcome.signal_name == "Alarm clock":
        hint = "on a slow machine, raise --time-limit; otherwise leave this out with a [[rule]]"
        return result_of(check, "failed", "it did not finish within the time limit", hint)
    for excuse in _excuses(check, outcome.output, packages):
        if excuse:
            return excuse
    error = _first_error(outcome)
    hint = _misplaced(check, error, packages) or _absent(error) or _HINTS[check.kind]
    return result_of(check, "failed", error, hint)


def _ended_well(check: Check, output: str) -> Result:
    """A library may end the process while it is opened, and with status 0."""
    if proof := re.search(rf"^{check.proof}$", output, re.MULTILINE):
        return result_of(check, "passed", proof[0])
    return result_of(check, "failed", "it ended the process early", _HINTS[check.kind])


def _first_error(outcome: Outcome) -> str:
    """CMake puts the cause beneath its heading, and that may quote a compiler's."""
    output = outcome.output
    if block := _CMAKE_ERROR.search(output):
        output = block[1]
        quoted = re.search(r"^.*(?:error: |error while ).*$", output, re.M)
        return quoted[0] if quoted else output
    line = _ERROR.search(output)
    if outcome.signal_name:
        return f"it crashed ({outcome.signal_name}) {line[0] if line else ''}"
    return line[0].removeprefix("error: ") if line else f"exit status {outcome.status} {output}"


def _excuses(check: Check, output: str, packages: Packages) -> Iterator[Result | None]:
    if found := _UNOPENED.search(output):
        soname = found[1]
        stated = packages.contents.recipe.sonames.get(soname)
        provider = Provider(arch=stated) if stated else system_libraries().get(soname)
        yield _of_the_distro(check, soname, provider, packages)
        for rule in ("unresolved-soname", "unresolved-dlopen"):
            yield _waived(check, packages, rule, soname, f"it needs {soname}")
    if found := _TOO_OLD.search(output):
        library, version = found.groups()
        if library in system_libraries():
            detail = f"the {library} of this machine lacks {version}"
            yield result_of(
                check, "skipped", detail, f"install a newer {library}, as a newer distro has"
            )
    if found := _STACK.search(output):
        library_file = packages.public.get(basename(found[1]))
        path = shown(library_file.path if library_file else found[1])
        yield _waived(check, packages, "executable-stack", path, found[0])
    if check.kind == "compile" and "undefined symbol: hiprtcCreateProgram" in output:
        yield result_of(check, "skipped", "their libhiprtc.so has no function that compiles")
    if check.kind == "build":
        yield from _excuses_for_building(check, output, packages)


def _excuses_for_building(check: Check, output: str, packages: Packages) -> Iterator[Result | None]:
    flowing = " ".join(output.split())  # CMake wraps its messages
    subjects = []
    for pattern, form in _NOT_FOUND.items():
        if found := re.search(pattern, flowing):
            name = form.format(found[1])
            yield _of_the_distro(check, name, for_building(name), packages)
            subjects += [name, "".join(name.partition("/")[:2]), f"include/{name}"]
    for path in re.findall(r"/[\w+./-]*\w", flowing):
        subjects.append(shown(moved(posixpath.normpath(path), [(packages.prefix, PREFIX)])))
    if check.file.endswith(".cmake"):  # a CMake package is all the files in its directory
        subjects += map(shown, packages.contents.tree.glob(f"{parent(check.file)}/*"))
    elif check.file:
        subjects.append(shown(check.file))
    for rule, subject in product(_BUILD_RULES, dict.fromkeys(subjects)):
        yield _waived(check, packages, rule, subject, f"it fails over {subject}")


def _of_the_distro(
    check: Check, name: str, provider: Provider | None, packages: Packages
) -> Result | None:
    """Something that the packages declare, and that this machine happens to lack."""
    if provider and packages.declares(check.present, name, provider.arch, provider.fedora):
        return result_of(check, "skipped", f"this machine lacks {name}", _install(provider))
    return None


def _install(provider: Provider) -> str:
    names = {"Arch": provider.arch, "Fedora": provider.fedora, "Debian": provider.debian}
    return "install " + ", ".join(f"{name} on {distro}" for distro, name in names.items() if name)


def _waived(check: Check, packages: Packages, rule: str, subject: str, cause: str) -> Result | None:
    contents = packages.contents
    for waiver in in_force(contents.recipe.waiver, contents.release) if contents.release else ():
        if waiver.covers(rule, subject):
            return result_of(check, "skipped", f"{cause}, and {rule} is waived: {waiver.reason}")
    return None


def _misplaced(check: Check, error: str, packages: Packages) -> str:
    """If the error names a file that only another package has."""
    error = error.replace(packages.prefix, PREFIX)
    words = {word for word in _FILE_NAME.findall(error) if "." in word or "/" in word}
    endings = tuple(f"/{word.lstrip('/')}" for word in words)
    for path, owner in packages.contents.owners.items():
        if owner not in check.present and path.endswith(endings) and within(path, PREFIX):
            if owner == packages.devel:
                way = 'give it role = "runtime" with a [[rule]]'
            else:
                way = f"take it out of that [[package]], or require {owner} under [arch] and [rpm]"
            return f"{shown(path)} is in {owner}, which {check.package} does not require; {way}"
    return ""


def _absent(error: str) -> str:
    if not (found := _UNOPENED.search(error)):
        return ""
    soname = found[1]
    if rocm_library(soname):
        return (
            f"see with rocmpack why {soname} what leaves it out, or add its archive to [[source]]"
        )
    return "name its package under [sonames], leave out what needs it, or waive unresolved-soname"
