import hashlib
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.formats.rpm.header import read_header
from rocmpack.formats.rpm.payload import read_payload
from rpmkit import File, Rpm, link
from support.damage import REFUSED, edits, mutated, outcome, overwritten, places_of

FILES = {"one": "first", "two": File(twin="one"), "to": link("aim"), "dir/deep": "second file"}
RIGHT = {
    "/opt/rocm-6.1.0/one": b"first",
    "/opt/rocm-6.1.0/two": b"first",
    "/opt/rocm-6.1.0/dir/deep": b"second file",
}
WHOLE = Rpm("a", FILES, script="echo installed", requires=("other",)).content()
HEADER = read_header(io.BytesIO(WHOLE)).main.raw
PLAIN = Rpm("a", FILES, codec="").content()
CPIO = PLAIN[PLAIN.index(b"070701") :]

codecs = st.sampled_from(["", "gzip", "zstd"])


def unpacked(data):
    file = io.BytesIO(data)
    files = {}
    for content in read_payload(file, read_header(file)):
        data = content.read(1 << 20)
        files.update({entry.path: data for entry in content.entries})
    return files


def with_cpio(cpio, codec):
    return Rpm("a", FILES, codec=codec, alter_archive=lambda _: cpio).content()


def with_header(header):
    """The rpm with another main header, and the right digest for it."""
    old_digest = hashlib.sha256(HEADER).hexdigest().encode()
    new_digest = hashlib.sha256(header).hexdigest().encode()
    return WHOLE.replace(HEADER, header).replace(old_digest, new_digest)


def unused_fields():
    """Each entry's inode, mode, owner, link count and time, which the header has too."""
    places = []
    for entry in re.finditer(b"070701", CPIO):
        places += range(entry.end(), entry.end() + 48)
    return places


@pytest.mark.slow
@given(overwritten(CPIO, places_of(CPIO, b"first", b"second file", b"aim", b"dir/deep")), codecs)
def test_changed_name_content_or_target_is_refused(cpio, codec):
    assert outcome(unpacked, with_cpio(cpio, codec)) == REFUSED


@given(overwritten(CPIO, unused_fields()), codecs)
def test_header_decides_what_the_payload_repeats(cpio, codec):
    assert unpacked(with_cpio(cpio, codec)) == RIGHT


@given(edits, st.booleans(), codecs)
def test_damaged_cpio_is_refused_or_read_right(changes, is_large, codec):
    def damage(cpio):
        return mutated(cpio, changes)

    rpm = Rpm("a", FILES, is_large=is_large, codec=codec, alter_archive=damage)
    assert outcome(unpacked, rpm.content()) in (REFUSED, RIGHT)


@given(edits, st.booleans())
def test_damaged_rpm_is_refused_or_read_right(changes, keep_length):
    assert outcome(unpacked, mutated(WHOLE, changes, keep_length)) in (REFUSED, RIGHT)


@given(overwritten(HEADER, range(len(HEADER))))
def test_any_change_to_the_header_is_refused(header):
    assert outcome(unpacked, WHOLE.replace(HEADER, header)) == REFUSED


@given(overwritten(HEADER, places_of(HEADER, b"echo installed"), range(1, 256)))
def test_script_cannot_steer_a_terminal(header):
    script = read_header(io.BytesIO(with_header(header))).script
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", script)


@given(
    overwritten(HEADER, places_of(HEADER, b"rocm-6.1.0", b"deep"), b"./a")
    | overwritten(HEADER, range(len(HEADER)))
)
def test_resealed_header_never_gives_a_path_that_leaves_the_root(header):
    def unsafe_paths(data):
        paths = [entry.path for entry in read_header(io.BytesIO(data)).entries]
        return [path for path in paths if not re.fullmatch(r"(/(?!\.\.?(/|\Z))[^/]+)+", path)]

    assert outcome(unsafe_paths, with_header(header)) in (REFUSED, [])
