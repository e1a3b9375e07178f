"""Snapshots that are damaged, foreign or forged."""

import copy
import pickle
import struct
import sys
import tracemalloc
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepsight_trackers import configure, snapshot
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.snapshot import SnapshotError
from keepsight_trackers.snapshot.container import pack, unpack
from tests.trackers.tracking import BOX, FRAMES

ENGINE = Engine(batched=True)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "array", "row", "list", "same"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "items", "as"]), inner),
    max_leaves=4,
)


def saved(tracker, **options):
    config = configure(tracker, options)
    return snapshot.save(ENGINE, config, {1: ENGINE.start(config, Frame(FRAMES[0]), BOX)})


@pytest.fixture(scope="module")
def kcf():
    return saved("kcf")


@pytest.fixture(scope="module")
def boost():
    return saved("boost", selectors=8)


def forged(data, change):
    """The snapshot with its document changed, and a right checksum."""
    document, start = unpack(data)
    change(document)
    return pack(document, [memoryview(data)[start:]])


def places(node):
    """Every (container, key) in a document."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def find(document, name):
    return next(node[key] for node, key in places(document["tracks"]) if key == name)


def assert_refused(data, words):
    with pytest.raises(SnapshotError, match=words):
        snapshot.read(data).restore(ENGINE)


@settings(max_examples=100)
@given(st.data())
def test_any_flipped_bit_or_cut_is_refused(boost, data):
    at = data.draw(st.integers(0, 24) | st.integers(0, len(boost) - 1))
    flipped = bytearray(boost)
    flipped[at] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (bytes(flipped), boost[:at], boost + boost[at:]):
        assert_refused(damaged, "snapshot")


def test_other_files_and_versions_are_refused_by_name(kcf):
    assert_refused(pickle.dumps({"tracks": []}), "not a keepsight snapshot")
    assert_refused("saved.snapshot", "is bytes; got str")
    assert_refused(kcf[:8] + struct.pack("<I", 99) + kcf[12:], "format version 99")
    assert_refused(kcf[:-1], "cut short")
    assert_refused(forged(kcf, lambda document: document.update(tracker="tld")), "no tracker 'tld'")


def test_wrong_shapes_are_refused_and_harm_no_bystander(kcf):
    [bystander], [twin] = (snapshot.read(kcf).restore(ENGINE).values() for _ in range(2))
    [expected] = ENGINE.locate([(twin, Frame(FRAMES[1]))])
    assert_refused(forged(kcf, lambda document: find(document, "template")["shape"].reverse()), "template complex")
    assert_refused(forged(kcf, lambda document: find(document, "alpha").update(dtype="int8")), "alpha int8")
    assert_refused(forged(kcf, lambda document: find(document, "row")["fields"].pop("alpha")), "row 0 .*alpha")
    assert_refused(forged(kcf, lambda document: find(document, "row").update(runner=1)), "row 1 differs")
    assert_refused(forged(kcf, lambda document: document.update(tracker="eco-hc", options={})), "does not fit")
    assert ENGINE.locate([(bystander, Frame(FRAMES[1]))]) == [expected]


def test_an_attribute_too_few_or_too_many_is_refused_by_name(boost):
    assert_refused(forged(boost, lambda document: find(document, "fields").pop("first")), r"Track differs in \['first")
    assert_refused(forged(boost, lambda document: find(document, "fields").update(judge=1)), "Track differs .*judge")


def holding(data, node):
    """The snapshot with this in place of its track's first observation."""
    return forged(data, lambda document: find(document, "fields").update(first=node))


@pytest.mark.parametrize(
    "name",
    [
        "this:s",
        "subprocess:Popen",
        "keepsight_trackers.weights:Path",
        "keepsight_trackers.registry:configure",
        "keepsight_trackers.stages:SoloRunner",
        "keepsight_trackers.no_such_module:Thing",
    ],
)
def test_a_snapshot_names_no_code(boost, name):
    modules = set(sys.modules)
    assert_refused(holding(boost, {"type": "object", "class": name, "fields": {}}), "no part of a track")
    assert set(sys.modules) == modules


def test_a_small_snapshot_takes_little_memory(boost):
    snapshot.read(boost).restore(ENGINE)
    text = b"[" * 100_000
    bombs = [
        *(
            holding(boost, {"type": "array", "dtype": "float64", "shape": shape, "order": [0, 1]})
            for shape in ([1 << 15, 1 << 15], [1 << 40, 1 << 40], [-1, 1], ["a", 1 << 30])
        ),
        boost[:12] + struct.pack("<II", len(text), zlib.crc32(text)) + text,
        forged(boost, lambda d: d.update(tracks=dict.fromkeys(range(50), copy.deepcopy(d["tracks"]["1"])))),
    ]
    tracemalloc.start()
    try:
        for bomb in bombs:
            assert_refused(bomb, "malformed")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@settings(max_examples=80)
@given(st.booleans(), st.integers(0, 10_000), JSON)
def test_any_change_to_the_document_opens_or_is_refused(kcf, boost, of_kcf, place, value):
    def change(document):
        everywhere = list(places(document))
        node, key = everywhere[place % len(everywhere)]
        node[key] = value

    with suppress(SnapshotError):
        tracks = snapshot.read(forged(kcf if of_kcf else boost, change)).restore(ENGINE)
        assert [type(track).__name__ for track in tracks.values()] == ["Track"]


def test_a_track_that_holds_a_foreign_object_says_where():
    config = configure("kcf")
    track = ENGINE.start(config, Frame(FRAMES[0]), BOX)
    track.extra = [{1, 2}]
    with pytest.raises(TypeError, match=r"track\.extra\[\] is a builtins:set"):
        snapshot.save(ENGINE, config, {1: track})
