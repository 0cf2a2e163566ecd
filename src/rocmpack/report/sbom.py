"""A CycloneDX bill of materials: the packages, and the archives that they are made from."""

import json
from urllib.parse import quote, urlsplit

from rocmpack.lock.pins import Pin, PinnedSource, Pins
from rocmpack.plan.packages import Package
from rocmpack.plan.planner import Plan
from rocmpack.system import spdx

Component = dict[str, object]


def sbom(plan: Plan) -> str:
    """It has no time stamp and no serial number, so that equal inputs give equal bytes."""
    name = plan.recipe.name
    packages = plan.packages.values()
    purls = {pin.name: _purl(pin, plan.lock.pins) for pin in plan.sources}
    whole = {
        "type": "library",
        "bom-ref": name,
        "name": name,
        "version": str(plan.version),
        "components": [_package_component(package, plan) for package in packages],
    }
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": whole},
        "components": [_archive_component(pin, plan.lock.pins) for pin in plan.sources],
        "dependencies": [
            {"ref": name, "dependsOn": list(purls.values())},
            *(_package_dependencies(package, plan, purls) for package in packages),
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _package_component(package: Package, plan: Plan) -> Component:
    build = plan.build_of(package.name)
    return {
        "type": "library",
        "bom-ref": _reference(package.name),
        "name": package.name,
        "version": str(build.version),
        "description": package.description,
        "licenses": _licences(spdx.conjunction(list(package.licences))),
        "properties": [{"name": "rocmpack:pkgbase", "value": build.pkgbase}],
    }


def _package_dependencies(package: Package, plan: Plan, purls: dict[str, str]) -> Component:
    """The siblings that it requires, and the archives that it has files of."""
    used = set()
    for path in package.paths:
        placement = plan.placements[path]
        if placement.entry.kind != "dir":
            used.add(placement.archive)
    archives = [purl for name, purl in purls.items() if name in used]
    siblings = [_reference(name) for name in package.requires]
    return {"ref": _reference(package.name), "dependsOn": siblings + archives}


def _reference(package: str) -> str:
    """The runtime package has the name of the whole, and a reference must be unique."""
    return f"package:{package}"


def _archive_component(pin: Pin, pins: Pins) -> Component:
    purl = _purl(pin, pins)
    return {
        "type": "library",
        "bom-ref": purl,
        "name": pin.name,
        "version": _version(pin),
        "purl": purl,
        "hashes": [{"alg": "SHA-256", "content": pin.sha256}],
        "licenses": _licences(pin.licence and spdx.expression_for(pin.licence)),
        "externalReferences": [{"type": "distribution", "url": _url(pin, pins)}],
    }


def _purl(pin: Pin, pins: Pins) -> str:
    source = pins.source_of(pin.name)
    version = quote(_version(pin))
    named = f"{_vendor(source)}/{quote(pin.name)}@{version}"
    if source.format == "rpm":
        architecture = "noarch" if pin.filename.endswith(".noarch.rpm") else "x86_64"
        return f"pkg:rpm/{named}?arch={architecture}"
    if source.format == "deb":
        architecture = "all" if pin.filename.endswith("_all.deb") else "amd64"
        return f"pkg:deb/{named}?arch={architecture}"
    address = quote(_url(pin, pins), safe=":")
    return f"pkg:generic/{named}?checksum=sha256:{pin.sha256}&download_url={address}"


def _vendor(source: PinnedSource) -> str:
    """A named source need not be AMD's."""
    host = urlsplit(source.url).hostname or ""
    is_amds = not source.name or host.endswith((".amd.com", ".radeon.com"))
    return "amd" if is_amds else quote(host)


def _version(pin: Pin) -> str:
    return f"{pin.version}-{pin.build}" if pin.build else pin.version


def _url(pin: Pin, pins: Pins) -> str:
    source = pins.source_of(pin.name)
    location = quote(pin.location, safe="/+~")
    return f"{source.url}/{location}"


def _licences(expression: str) -> list[dict[str, str]]:
    return [{"expression": expression}] if expression else []
