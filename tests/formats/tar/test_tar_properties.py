import gzip
import io
import operator
import posixpath
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.formats.codec import Decompressed
from rocmpack.formats.tar.headers import BLOCK, is_header
from rocmpack.formats.tar.members import Tar
from rocmpack.formats.tarball import open_tarball
from rpmkit import File, link
from support.damage import REFUSED, components, edits, mutated, outcome, overwritten
from support.tools import run
from tarkit import tar

FILES = {
    "bin/tool": "first",
    "bin/twin": File(twin="bin/tool"),
    "long/" * 25 + "name": "second",
    "link": link("far/" * 30),
}
WHOLE = {form: tar(FILES, form=form) for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)}

archives = st.sampled_from(list(WHOLE.values()))
long_components = st.builds(operator.add, components, st.sampled_from(["", "x" * 95, "x" * 150]))
trees = st.dictionaries(
    st.lists(long_components, min_size=1, max_size=3).map("/".join),
    st.binary(max_size=600) | long_components.map(link),
    max_size=4,
)


def read(archive):
    """Each file's content and each link's target, by path."""
    contents = {}
    for content in archive.contents():
        contents[content.entries[0].path] = content.read(1 << 20)
    entries = [entry for entry in archive.entries.values() if entry.kind != "dir"]
    return {entry.path: entry.target or contents[entry.twin or entry.path] for entry in entries}


def read_plain(data):
    return read(Tar(Decompressed(io.BytesIO(data), "")))


def read_packed(data):
    with open_tarball(io.BytesIO(data)) as archive:
        return read(archive)


def header_starts(data):
    return [start for start in range(0, len(data), BLOCK) if is_header(data[start : start + BLOCK])]


def resealed(data, starts):
    data = bytearray(data)
    for start in starts:
        data[start + 148 : start + 156] = b" " * 8
        data[start + 148 : start + 156] = b"%06o\0 " % sum(data[start : start + BLOCK])
    return bytes(data)


def end_of_members(data):
    return -(-len(data.rstrip(b"\0")) // BLOCK) * BLOCK


@pytest.mark.slow
@given(trees, st.sampled_from(list(WHOLE)), st.sampled_from(["", "./", "/"]))
def test_any_names_come_back_as_they_were_written(tree, form, top):
    files = {f"{number}{path}": content for number, (path, content) in enumerate(tree.items())}
    expected = {}
    for path, content in files.items():
        is_link = isinstance(content, File)
        expected[f"/{path}"] = content.data.decode(errors="surrogateescape") if is_link else content
    assert read_plain(tar(files, top, form)) == expected


@given(archives, st.data())
def test_archive_cut_before_its_end_mark_is_refused(whole, draws):
    end = end_of_members(whole)
    length = draws.draw(st.integers(0, end) | st.sampled_from(range(0, end + 1, BLOCK)))
    assert outcome(read_plain, whole[:length]) == REFUSED


@given(archives, st.data())
def test_header_that_is_blanked_or_has_one_byte_changed_is_refused(whole, draws):
    start = draws.draw(st.sampled_from(header_starts(whole)[:-1]))
    place = draws.draw(st.sampled_from([*range(148), *range(156, BLOCK)]))
    block = bytearray(whole[start : start + BLOCK])
    block[place] ^= draws.draw(st.integers(1, 255))
    damaged = draws.draw(st.sampled_from([bytes(block), bytes(BLOCK)]))
    assert outcome(read_plain, whole[:start] + damaged + whole[start + BLOCK :]) == REFUSED


@pytest.mark.slow
@given(archives, edits)
def test_damaged_gzip_tarball_is_refused_or_read_right(whole, changes):
    damaged = mutated(gzip.compress(whole, mtime=0), changes)
    assert outcome(read_packed, damaged) in (REFUSED, read_plain(whole))


@given(archives, st.data())
def test_resealed_headers_never_give_a_path_that_leaves_the_root(whole, draws):
    def unsafe_paths(data):
        paths = read_plain(data).keys()
        odd = [path for path in paths if posixpath.normpath(path) != path or "\0" in path]
        return odd + [path for path in paths if posixpath.dirname(path) in paths]

    used = [place for place in range(end_of_members(whole)) if whole[place]]
    damaged = draws.draw(overwritten(whole, used, b"./\0\x80\xff 0179=\nSxgLK25"))
    assert outcome(unsafe_paths, resealed(damaged, header_starts(whole))) in (REFUSED, [])


@pytest.fixture(scope="module", params=["gnu", "posix"])
def sparse(request, tmp_path_factory):
    """An archive of one file with more holes than a GNU header has room for."""
    directory = tmp_path_factory.mktemp("sparse")
    with (directory / "holes").open("wb") as file:
        for number in range(1, 7):
            file.seek(number << 14)
            file.write(b"x")
    form = f"--format={request.param}"
    run("tar", form, "--sparse", "--hole-detection=raw", "-cf", "archive", "holes", cwd=directory)
    return (directory / "archive").read_bytes()


@given(draws=st.data())
def test_damaged_map_of_holes_is_refused_or_gives_the_stated_size(sparse, draws):
    def missing_bytes(data):
        missing = 0
        for content in Tar(Decompressed(io.BytesIO(data), "")).contents():
            missing += min(content.entries[0].size, 1 << 20) - len(content.read(1 << 20))
        return missing

    digits = [place for place, byte in enumerate(sparse) if byte in b"0123456789\n\1"]
    damaged = draws.draw(overwritten(sparse, digits, b"0179-\n\0\x80"))
    assert outcome(missing_bytes, resealed(damaged, header_starts(sparse))) in (REFUSED, 0)
