import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from debkit import Deb, ar
from rocmpack.formats.deb import scan_deb
from rocmpack.messages import DamagedError
from rpmkit import BUILT, COMPRESSORS, File, executable, link
from support.damage import REFUSED, edits, mutated, names, outcome, overwritten
from tarkit import tar

FILES = {"bin/tool": executable("#!/bin/sh\n"), "bin/twin": File(twin="bin/tool")}
WHOLE = Deb("part", FILES, codec="gzip").content()
STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def scanned(data):
    return scan_deb(io.BytesIO(data))


def with_members(alter):
    return Deb("part", FILES, codec="", alter_members=alter).content()


def with_control(files):
    return with_members(lambda members: members | {"control.tar": tar(files)})


def without(name):
    return with_members(lambda members: {key: members[key] for key in members if key != name})


def renamed(old, new):
    return with_members(lambda members: {key.replace(old, new): members[key] for key in members})


def test_scan_has_the_control_fields_and_the_scripts():
    deb = Deb(
        "part",
        depends=("core (= 6.1.0-82)", "a | b (>= 2)"),
        version="1:2.0",
        scripts={"prerm": "#!/bin/sh\nundo\n", "postinst": "#!/bin/sh\n\tdo\n"},
        fields={"Pre-Depends": "early"},
    )
    scan = scanned(deb.content())
    assert scan.name == "part"
    assert scan.version == "2.0"
    assert scan.build == "82~22.04"
    assert scan.built == BUILT
    assert scan.requires == ("early", "core=6.1.0-82", "(a or b)")
    assert scan.script == "%postinst\n#!/bin/sh\n\tdo\n\n%prerm\n#!/bin/sh\nundo\n"


def test_script_that_is_a_link_is_still_shown():
    files = {
        "control": Deb("part").control(),
        "preinst": "work",
        "postinst": File(twin="preinst"),
        "prerm": link("preinst"),
    }
    script = scanned(with_control(files)).script
    assert script == "%preinst\nwork\n\n%postinst\nwork\n\n%prerm\n(a link to preinst)\n"


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_every_codec_gives_the_same_scan(codec):
    assert scanned(Deb("part", FILES, codec=codec).content()) == scanned(WHOLE)


def test_members_that_dpkg_passes_over_are_passed_over():
    def as_other_tools_write_it(members):
        version, control, data = members.values()
        return {
            "debian-binary/": version,
            "_note/": b"odd",
            "control.tar/": control,
            "data.tar/": data,
            "_gpgorigin/": b"signature",
        }

    assert scanned(with_members(as_other_tools_write_it)) == scanned(WHOLE)


REFUSALS = {
    "static library": (ar({"main.o/": b"code"}), "it has no debian-binary"),
    "no control": (without("control.tar"), "it has no control.tar"),
    "no data": (without("data.tar"), "cut short before its data.tar"),
    "unknown codec": (renamed("data.tar", "data.tar.lz4"), "compressed with '.lz4'"),
    "wrong codec": (renamed("data.tar", "data.tar.xz"), "compressed data is damaged"),
    "next format": (WHOLE.replace(b"2.0\n", b"3.0\n"), "version of the deb format"),
    "no fields": (with_control({"md5sums": ""}), "does not give one Package"),
    "no version": (with_control({"control": "Package: a\n"}), "does not give one Package"),
    "huge fields": (with_control({"control": "a: b\n" * 300_000}), "limit of 1 MiB"),
    "many members": (WHOLE + ar({f"_{n}": b"" for n in range(70)})[8:], "64 ar members"),
    "trailing text": (WHOLE + b"<html>" * 20, "ar headers is damaged"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_damaged_deb_is_refused(case):
    data, cause = REFUSALS[case]
    with pytest.raises(DamagedError, match=cause):
        scanned(data)


def test_deb_cut_anywhere_is_refused():
    for length in range(8, len(WHOLE)):
        with pytest.raises(DamagedError, match="cut short"):
            scanned(WHOLE[:length])


def scanned_without_time(data):
    """No checksum covers the time in an ar header."""
    return structs.replace(scanned(data), built=BUILT)


@given(edits, st.booleans())
def test_damaged_deb_is_refused_or_read_right(changes, keep_length):
    damaged = mutated(WHOLE, changes, keep_length)
    assert outcome(scanned_without_time, damaged) in (REFUSED, scanned(WHOLE))


def ar_headers():
    places = []
    for end in re.finditer(b"`\n", WHOLE):
        places += range(end.end() - 60, end.end())
    return places


@given(overwritten(WHOLE, ar_headers(), b" 019-+_/.\0\xff"))
def test_damaged_ar_header_is_refused_or_read_right(damaged):
    assert outcome(scanned_without_time, damaged) in (REFUSED, scanned(WHOLE))


@given(names.map(lambda text: "a" + text.replace("\n", "\n a")))
def test_control_fields_and_scripts_cannot_steer_a_terminal(text):
    deb = Deb(text, depends=(text,), version=text, build=text, scripts={"prerm": text}, codec="")
    scan = scanned(deb.content())
    assert not STEERING.search("".join([scan.name, scan.version, scan.build, *scan.requires]))
    assert not STEERING.search(scan.script)
