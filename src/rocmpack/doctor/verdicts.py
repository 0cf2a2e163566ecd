"""The rules on an installation: which findings matter on this machine, how much, and what to do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from rocmpack.doctor.gpus import Gpus, Reader
from rocmpack.doctor.installation import Installation
from rocmpack.doctor.linking import Linker
from rocmpack.doctor.processes import Loading
from rocmpack.gpu.kernels import tree_of
from rocmpack.gpu.runtime import is_at_least, since
from rocmpack.gpu.targets import runs_on, shipped_gpus, tarball_family, without_features
from rocmpack.lint.contents import Contents, paths
from rocmpack.lint.rule import Finding, in_order
from rocmpack.lint.rules.loading import dangling_links
from rocmpack.lint.runner import rules_of, run
from rocmpack.system.process import Process
from rocmpack.system.rocm import AMD_GPU_IDS, is_rocm_name
from rocmpack.tree.paths import PREFIX, basename, installed, shown, within

# Lint holds these against any Arch or Fedora. Here missing-library and unmet-symbol hold them
# against the machine itself.
_ANSWERED_BY_THE_MACHINE = ("unresolved-soname", "symbol-version-too-new")
_FOR_ANY_BINARY = ("damaged-binary", "executable-stack")
# The others are about fitting into a system, which wheels stay out of.
_FOR_WHEELS = (
    *_FOR_ANY_BINARY,
    *("dangling-link", "missing-gpu-ids", "missing-kpack"),
    *("no-kernel-data", "no-miopen-database", "uneven-gpu-support"),
)
# Lint's own speak to a packager, who has a recipe.
_HINTS = {
    "build-host-runpath": "see to it that only root can create that directory",
    "damaged-binary": "install the file again, and keep strip and patchelf away from it",
    "dangling-link": "install what it leads to, or remove the link",
    "executable-stack": "clear the flag, as patchelf --clear-execstack does, or use a later ROCm",
    "inherited-rpath": "for an application that uses it directly, set LD_LIBRARY_PATH",
    "missing-bare-link": "install the development package that has it, or make the link",
    "mixed-releases": "remove what is left of the other release, and install this one again",
    "unresolved-dlopen": "install the package that has it, if you want that feature",
    "unresolved-interpreter": "install that interpreter, if you want these programs",
}
_LOADED_OR_LINKED = re.compile(r"\.so\b|\.bc$|ld\.lld$")
_REFUSES_EXECUTABLE_STACKS = "GLIBC_2.41"
_OPENCL_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")


class Case(Struct, frozen=True):
    """All that was found out."""

    contents: Contents
    linker: Linker
    loadings: Sequence[Loading]
    gpus: Gpus
    reader: Reader
    passed_over: Sequence[Installation]
    is_whole: bool  # all of ROCm must work, and not only what the applications use

    @property
    def installation(self) -> Installation:
        return self.linker.installation


def findings_of(case: Case) -> list[Finding]:
    findings = []
    for finding in _all_findings(case):
        if _is_beside_the_point(finding, case):
            continue
        is_idle = _is_harmless(finding, case) or _is_uncertain(finding, case)
        severity = "warning" if is_idle else finding.severity
        hint = _HINTS.get(finding.rule, finding.hint)
        findings.append(structs.replace(finding, severity=severity, hint=hint))
    return in_order(_with_advice(finding, case) for finding in findings)


def _all_findings(case: Case) -> Iterator[Finding]:
    installation = case.installation
    where = installation.where
    yield from run("installation", case.linker.found, where)
    of_applications = _applications_contents(case)
    for rule in rules_of("contents"):
        is_for_layout = rule.id in _FOR_WHEELS or not installation.wheels
        if is_for_layout and rule.id not in _ANSWERED_BY_THE_MACHINE:
            yield from rule.findings(case.contents, where)
        if rule.id in _FOR_ANY_BINARY:
            yield from rule.findings(of_applications, where)
    for table, readers in _absent_gpu_tables(case).items():
        message = f"{table} is read by {paths(readers)}"
        hint = "link it to /usr/share/libdrm/amdgpu.ids"
        yield Finding("missing-gpu-ids", "warning", table, message, hint, where, 0)


def _applications_contents(case: Case) -> Contents:
    """What the applications load, apart from this ROCm."""
    machine = case.installation.tree
    binaries = []
    for loading in case.loadings:
        for path, binary in loading.loaded.items():
            if path not in machine.entries:
                binaries.append(structs.replace(binary, path=machine.shown(path)))
    return Contents(tree_of(binaries))


def _absent_gpu_tables(case: Case) -> dict[str, list[str]]:
    """An application's own libdrm looks for the names of GPUs where it was built to."""
    readers = defaultdict(list)
    for loading in case.loadings:
        placed = loading.placed
        own = map(placed.entry, placed.binaries.values())
        for binary in (*own, *loading.strangers()):
            tables = placed.gpu_tables(binary)
            is_judged = binary.path in placed.machine.entries and tables == [AMD_GPU_IDS]
            if tables and not is_judged and not _has_any(case.linker, tables):
                readers[tables[0]].append(case.linker.name_of(binary))
    return readers


def _has_any(linker: Linker, files: Sequence[str]) -> bool:
    """A root without a system of its own will have the host's."""
    for file in files:
        if linker.root.resolve(file) or (linker.borrows and within(file, "/usr/share")):
            return True
    return False


def _is_beside_the_point(finding: Finding, case: Case) -> bool:
    installation = case.installation
    match finding.rule:
        case "missing-bare-link" | "unresolved-dlopen":
            return finding.subject in case.linker.found.libraries  # it is an error there
        case "no-loader-entry":
            return not installation.is_known_to_the_system
        case "dead-loader-entry":
            return _is_another_softwares(finding.subject, installation)
        case "missing-licence":
            return installation.layout != "prefix"
        case "missing-icd":
            is_told = any(map(installation.tree.environment.get, _OPENCL_VARIABLES))
            return is_told or bool(installation.module)
    return False


def _is_another_softwares(directory: str, installation: Installation) -> bool:
    """The rule sees only this ROCm's files."""
    if not directory.startswith(PREFIX):
        return True
    is_ours = within(installation.tree.real(directory), installation.prefix)
    return not is_ours and bool(installation.tree.glob(f"{directory}/lib*.so*"))


def _is_harmless(finding: Finding, case: Case) -> bool:
    """Whether a fault does no harm here, or none to the applications that were named."""
    contents, linker = case.contents, case.linker
    match finding.rule:
        case "executable-stack":
            libc = linker.find("libc.so.6", Process(linker.loader), None)
            versions = linker.symbols_of(libc).versions_defined if libc else ()
            return _REFUSES_EXECUTABLE_STACKS not in versions
        case "dangling-link":
            groups = dangling_links(contents).values()
            links = next(links for links in groups if shown(links[0]) == finding.subject)
            return not any(map(_LOADED_OR_LINKED.search, links))
        case "no-loader-entry":
            searched = map(contents.tree.resolve, contents.library_path)
            return contents.tree.resolve(installed(finding.subject)) in searched
        case "unresolved-interpreter":
            return linker.found.workload.has_applications
        case "mixed-toolchain" | "hipcc-cannot-build":
            data = [loading.application.named("data") for loading in case.loadings]
            return not case.is_whole and not any("bin/hipcc" in paths for paths in data)
    return False


def _is_uncertain(finding: Finding, case: Case) -> bool:
    found = case.linker.found
    match finding.rule:
        case "stale-loader-cache":
            return not found.cache  # it may be made on first boot
        case "loaded-twice":
            return not (found.copies[finding.subject].is_sure and is_rocm_name(finding.subject))
        case "mixed-toolchain":
            return finding.subject in ("bitcode", "hipcc")
        case "partial-xnack-archive":
            is_off = "xnack+" in finding.subject and not case.gpus.names
            return is_off or is_at_least(found.release, since().kpack_may_fall_back)
    return False


def _with_advice(finding: Finding, case: Case) -> Finding:
    """Lint's rules for kernels know of one GPU at a time, of any HIP, and of no wheels."""
    if finding.rule not in ("no-kernel-data", "no-miopen-database", "missing-kpack"):
        return finding
    in_modes = {without_features(name): name for name in case.gpus.names}
    gpu = in_modes.get(finding.subject, "")
    message = finding.message
    hint = finding.hint
    if reasons := _unread_code(finding, gpu, case.reader):
        if not gpu:
            message = f"{finding.subject} has no usable code"
        message = "\n".join([message, *reasons])
        hint = "use a later ROCm, or a build for this one"
    elif wheel := _wheel_for(finding, gpu, case.installation):
        hint = wheel
    if gpu:
        hint = _beside_other_gpus(hint, gpu, case, must_go=finding.severity == "error")
    return structs.replace(finding, message=message, hint=hint)


def _unread_code(finding: Finding, gpu: str, reader: Reader) -> list[str]:
    """A line for each form of code that would have served, had HIP read it."""
    if finding.rule != "no-kernel-data":
        return []
    libraries = defaultdict(list)
    for library, forms in reader.reasons.items():
        for target, form in forms.items():
            would_serve = runs_on(target, gpu) if gpu else library == finding.subject
            if would_serve:
                libraries[form].append(library)
    ending = f"and this is HIP {reader.version}"
    return [f"The code in {paths(names)} is {form}, {ending}" for form, names in libraries.items()]


def _wheel_for(finding: Finding, gpu: str, installation: Installation) -> str:
    if not installation.wheels:
        return ""
    name = without_features(gpu) or "GPU"
    if any("_gfx" in basename(wheel) for wheel in installation.wheels):
        wheel = f"rocm-sdk-libraries-{tarball_family([name]).lower()}"
    else:
        wheel = f"rocm-sdk-device-{name}"
    if finding.rule != "missing-kpack" and name not in shipped_gpus():
        return ""
    extra = f"an application's own kernels come with its extra, as in torch[device-{name}]"
    return extra if wheel in installation.packages else f"install the wheel {wheel}; {extra}"


def _beside_other_gpus(hint: str, gpu: str, case: Case, must_go: bool) -> str:
    """A setting of HSA's holds for every GPU, so it would break the others."""
    has_others = len(case.gpus.names) > 1
    if has_others and "HSA_" in hint:
        hint = f"install kernels for {without_features(gpu)}, if AMD has any"
    setting = case.gpus.devices.way_to_hide(case.linker.found.needed_kernels)
    if setting and must_go:
        return f"hide it: {setting}; or {hint}"
    if has_others and must_go and not case.gpus.devices.present:
        return f"hide it with HIP_VISIBLE_DEVICES, if it is in the same machine; or {hint}"
    return hint
