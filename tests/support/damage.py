"""Strategies for awkward names and for small damage to a file, and ways to bound bad input."""

import resource

from hypothesis import strategies as st

from rocmpack.messages import DamagedError

REFUSED = "refused"

names = (
    st.binary(min_size=1, max_size=12)
    .filter(lambda name: b"\0" not in name)
    .map(lambda name: name.decode(errors="surrogateescape"))
)
components = names.filter(lambda name: "/" not in name and name not in (".", ".."))

# Each is a place, how many bytes go there, and the bytes that come.
edits = st.lists(
    st.tuples(st.integers(0, 1 << 20), st.integers(0, 4), st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)


def mutated(data, changes, keep_length=False):
    for place, removed, inserted in changes:
        start = place % (len(data) or 1)
        end = start + (len(inserted) if keep_length else removed)
        data = data[:start] + inserted + data[end:]
    return data


def overwritten(data, places, values=None):
    """A strategy for `data` with up to four of the bytes at `places` set to other values."""

    def change(place):
        others = [value for value in values or range(256) if value != data[place]]
        return st.tuples(st.just(place), st.sampled_from(others))

    def apply(changes):
        damaged = bytearray(data)
        for place, value in changes:
            damaged[place] = value
        return bytes(damaged)

    changes = st.sampled_from(list(places)).flatmap(change)
    return st.lists(changes, min_size=1, max_size=4).map(apply)


def places_of(data, *parts):
    """The place of every byte of every occurrence of these parts."""
    places = set()
    for part in parts:
        starts = (start for start in range(len(data)) if data.startswith(part, start))
        for start in starts:
            places.update(range(start, start + len(part)))
    return sorted(places)


def outcome(read, data):
    """What reading gives, or REFUSED. Any other exception is the reader's fault."""
    try:
        return read(data)
    except DamagedError:
        return REFUSED


def capped(megabytes, seconds=120):
    """For `preexec_fn`: a limit on a process's memory and on its processor time."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    return limit
