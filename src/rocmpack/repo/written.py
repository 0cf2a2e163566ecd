"""What a build's own files say: a .SRCINFO or a spec, perhaps written by hand. Nothing is run."""

import re
from collections import defaultdict
from pathlib import Path

from rocmpack.plan.packages import devel_name
from rocmpack.render.record import Built, Fields, Files, Record, essence_of, without_version
from rocmpack.repo.output import STAMPS
from rocmpack.system.relations import Version

RECORD = ".rocmpack-record"
BUILD_FILES = (".SRCINFO", "PKGBUILD", "*.spec")
TELLING_FILES = (*BUILD_FILES, "*.install", STAMPS, RECORD)  # of what a directory builds
_PKGBASE = re.compile(r"""^[ \t]*pkg(?:base|name) ?=[ ("']*([\w@.+-]+)""", re.MULTILINE)
_SRCINFO_LINE = re.compile(r"^[ \t]*(\w+?)(?:_x86_64)? =[ \t]*([^\r\n]*)", re.MULTILINE)
_SRCINFO_KEYS = ("depends", "optdepends", "provides", "conflicts", "replaces", "groups", "backup")
_SUBPACKAGE = re.compile(r"^%package\s+(-n\s+)?([\w.+-]+)", re.MULTILINE)


def files_in(directory: Path, *patterns: str) -> dict[str, bytes]:
    files = {}
    for pattern in patterns or TELLING_FILES:
        for path in directory.glob(pattern):
            if path.is_file():
                files[path.name] = path.read_bytes()
    return files


def written_in(files: Files) -> Record | None:
    srcinfo = _text(files, ".SRCINFO")
    pkgbuild = _text(files, "PKGBUILD")
    spec = _text(files, _spec_name(files))
    version = _version_in(srcinfo) or _version_in(pkgbuild) or _version_in(spec)
    pkgbase = pkgbase_in(files)
    if not version or not pkgbase:
        return None
    fields = _arch_fields(srcinfo, version)
    if spec:
        for package, rpm_name in _rpm_names(spec, pkgbase).items():
            keys = fields.setdefault(package, {})
            keys["rpm.name"] = [rpm_name]
    essence = essence_of(files)
    if srcinfo:
        essence.setdefault("arch", "")
    build = Built(str(version), list(fields), essence)
    return Record(pkgbase, {pkgbase: build}, fields)


def pkgbase_in(files: Files) -> str:
    text = _text(files, ".SRCINFO") or _text(files, "PKGBUILD")
    if named := _PKGBASE.search(text):
        return named[1]
    return _spec_name(files).removesuffix(".spec")


def _text(files: Files, name: str) -> str:
    return files.get(name, b"").decode("utf-8-sig", errors="replace")


def _spec_name(files: Files) -> str:
    specs = [name for name in files if name.endswith(".spec")]
    return min(specs, default="")


def _version_in(text: str) -> Version | None:
    """After a merge there may be two of each part, and the higher counts."""

    def highest(keys: str, default: str) -> str:
        values = re.findall(rf"^[ \t]*(?:{keys})[ \t]*(\w[\w.+~]*)", text, re.MULTILINE)
        return max(values, key=Version.parse, default=default)

    version = highest("pkgver ?=|Version:", "")
    if not version:
        return None
    epoch = highest("epoch ?=|Epoch:", "0")
    pkgrel = highest("pkgrel ?=|Release:", "1")
    return Version.parse(f"{epoch}:{version}-{pkgrel}")


def _arch_fields(srcinfo: str, version: Version) -> Fields:
    """A package has the pkgbase's values of the keys that it does not give."""
    base: dict[str, list[str]] = defaultdict(list)
    sections: Fields = {}
    section = base
    for key, value in _SRCINFO_LINE.findall(srcinfo):
        if key == "pkgname":
            section = sections[value] = {}
            continue
        values = section.setdefault(key, [])
        if value:
            values.append(without_version(value, version))

    fields: Fields = {}
    for name, own in sections.items():
        fields[name] = {"arch.name": [name]}
        for key in _SRCINFO_KEYS:
            fields[name][f"arch.{key}"] = own.get(key, base[key])
    return fields


def _rpm_names(spec: str, pkgbase: str) -> dict[str, str]:
    """Each package's name as an rpm."""
    names = {pkgbase: pkgbase}
    for is_whole_name, name in _SUBPACKAGE.findall(spec):
        rpm_name = name if is_whole_name else f"{pkgbase}-{name}"
        if name == "devel" and not is_whole_name:
            names[devel_name(pkgbase)] = rpm_name
        else:
            names[rpm_name] = rpm_name
    return names
