import gzip
import io
import lzma
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.formats.codec import Decompressed, codec_of
from rocmpack.formats.streams import Buffered
from rocmpack.messages import DamagedError
from rpmkit import COMPRESSORS
from support.damage import REFUSED, edits, mutated, outcome

CODECS = ["gzip", "xz", "zstd", "bzip2"]
TEXT = b"Each line is much like the last.\n" * 40
LONG = random.Random(0).randbytes(1 << 19) + bytes(3 << 20)


class Trickle:
    """A stream that gives a few bytes at a time, as a download may."""

    def __init__(self, data, step):
        self._file = io.BytesIO(data)
        self._step = step

    def read(self, size):
        return self._file.read(min(size, self._step))


def plain(data, codec, step=1 << 30):
    return Decompressed(Trickle(data, step), codec).read(1 << 30)


@pytest.mark.parametrize("codec", CODECS)
def test_stream_of_many_chunks_reads_the_same_in_a_thread(codec):
    packed = COMPRESSORS[codec](LONG)
    assert codec_of(packed) == codec
    with Decompressed(io.BytesIO(packed), codec).in_thread() as stream:
        assert stream.read(len(LONG) + 1) == LONG


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("step", [1, 2, 3, 7, 50, 1 << 20])
def test_streams_may_follow_each_other_and_arrive_in_any_pieces(codec, step):
    compress = COMPRESSORS[codec]
    packed = compress(TEXT) + compress(b"") + bytes(4) + compress(b"end") + bytes(100)
    assert plain(packed, codec, step) == TEXT + b"end"


@pytest.mark.parametrize("step", range(1, 30))
def test_gzip_header_with_a_file_name_may_arrive_in_pieces(step):
    packed = io.BytesIO()
    with gzip.GzipFile("some-long-name.tar", "wb", fileobj=packed) as file:
        file.write(TEXT)
    assert plain(packed.getvalue() * 2, "gzip", step) == TEXT * 2


@pytest.mark.parametrize("codec", CODECS)
def test_stream_cut_anywhere_is_refused(codec):
    packed = COMPRESSORS[codec](TEXT)
    for length in range(1, len(packed)):
        with pytest.raises(DamagedError, match="cut short"):
            plain(packed[:length], codec)


@pytest.mark.parametrize("codec", CODECS)
def test_other_data_after_a_stream_is_refused(codec):
    with pytest.raises(DamagedError, match="damaged"):
        plain(COMPRESSORS[codec](TEXT) + b"<html>an error page</html>", codec)


@given(st.sampled_from(["gzip", "xz", "bzip2"]), edits)
def test_damaged_stream_with_a_checksum_is_refused_or_read_right(codec, changes):
    packed = mutated(COMPRESSORS[codec](TEXT), changes)
    assert outcome(lambda data: plain(data, codec), packed) in (REFUSED, TEXT)


def test_stream_that_asks_for_a_huge_window_is_refused():
    packed = bytearray(lzma.compress(TEXT, lzma.FORMAT_ALONE, preset=0))
    packed[1:5] = (1 << 30).to_bytes(4, "little")
    with pytest.raises(DamagedError, match="Memory usage limit"):
        plain(bytes(packed), "lzma")


def test_failure_of_the_source_comes_through_the_thread_unchanged():
    class Dropped:
        def read(self, size):
            raise ConnectionResetError

    threads = threading.active_count()
    with pytest.raises(ConnectionResetError), Decompressed(Dropped(), "gzip").in_thread() as stream:
        stream.read(1)
    assert threading.active_count() == threads


@given(st.lists(st.binary(min_size=1, max_size=9)), st.lists(st.integers(0, 20)))
def test_buffer_reads_and_peeks_as_a_file_would(chunks, sizes):
    buffered = Buffered(iter(chunks))
    file = io.BytesIO(b"".join(chunks))
    for size in sizes:
        expected = file.read(size)
        assert buffered.peek(size) == expected
        assert buffered.read(size) == expected
    assert buffered.read(1 << 20) == file.read()
