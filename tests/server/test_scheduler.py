"""Fairness on a simulated engine with its own clock; results on the real one."""

import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from keepsight import BadFrameError, Box, CapacityError, KeepsightError
from keepsight.values import DEFAULT_FRAME_US
from keepsight_server import chores
from keepsight_server import scheduler as scheduling
from keepsight_server.decoding import Picture
from keepsight_server.memory import Memory
from keepsight_server.messages import Close, Footage, Found, Locate, Open, PastFrame, Remove, Reply, Save, Stamp, Start
from keepsight_server.scheduler import Scheduler
from keepsight_trackers import configure
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.stages import one_thread
from tests.serving import BOX, FRAMES

TINY = Footage([Picture(bytes(100 * 100), "gray", 100, 100)], Stamp(1))
JUNK = Footage([Picture(b"junk")], Stamp(1))
CONFIG = configure("eco-hc")
START_US = 40_000


def outcomes(messages):
    replies = (message for message in messages if isinstance(message, Reply))
    return {name: outcome.targets if isinstance(outcome, Found) else outcome for name, outcome in replies}


def unnumbered(footage):
    return footage._replace(stamp=Stamp())


class FakeTrack:
    first = None

    def __init__(self, cost_us):
        self.cost_us = cost_us


class Rig:
    """A scheduler whose engine takes a box's width, in milliseconds, to locate it."""

    def __init__(self, monkeypatch, batched=False):
        self.batched, self.now, self.events, self.replies = batched, 0, [], []
        self.tracks, self.failure, self.held = weakref.WeakSet(), None, None
        self.warmed = []
        monkeypatch.setattr(scheduling, "_now_us", lambda: self.now)
        self.scheduler = Scheduler(self, self.send, SimpleNamespace(submit=self.decode), Memory(1 << 40, 1 << 30))

    def decode(self, work):
        future = Future()
        if self.held is None:
            future.set_result(work())
        else:
            self.held.append(lambda: future.set_result(work()))
        return future

    def send(self, message):
        if isinstance(message, Reply):
            self.events.append("reply")
            self.replies.append(message)

    def warm(self, config):
        self.warmed.append(config)

    def start(self, config, frame, box):
        self.now += START_US
        if box.x:
            raise CapacityError("no memory")
        self.tracks.add(track := FakeTrack(box.width * 1000))
        return track

    def locate(self, jobs):
        if self.failure:
            raise self.failure
        self.now += sum(track.cost_us for track, _ in jobs)
        self.events.append(f"locate {len(jobs)}")
        return [frame.time_us for _, frame in jobs]

    def learn(self, tracks):
        self.events.append(f"learn {len(tracks)}")

    def open(self, name, cost_ms=2, targets=1, config=CONFIG):
        self.scheduler.submit(Open(name, config))
        self.scheduler.submit(Start(name, unnumbered(TINY), dict.fromkeys(range(targets), Box(0, 0, cost_ms, 5))))

    def settle(self, *jobs):
        self.events.clear()
        self.replies.clear()
        for job in jobs:
            self.scheduler.submit(job)
        while self.scheduler.busy:
            self.scheduler.step()
        return outcomes(self.replies)

    def saturate(self, names, duration_us):
        """Keep a frame waiting for each session. Gives the latencies of each."""
        sent, latencies, ends = {}, {name: [] for name in names}, self.now + duration_us
        while self.now < ends:
            for name in names:
                if name not in sent:
                    sent[name] = self.now
                    self.scheduler.submit(Locate(name, TINY))
            self.replies.clear()
            self.scheduler.step()
            for reply in self.replies:
                if reply.session in sent:
                    latencies[reply.session].append(self.now - sent.pop(reply.session))
        return latencies


@pytest.fixture
def rig(monkeypatch):
    return Rig(monkeypatch)


@pytest.mark.parametrize(("cost_ms", "targets"), [(2, 50), (30, 1)], ids=["50 targets", "a slow tracker"])
def test_a_heavy_session_gets_half_the_time_and_delays_others_by_one_target(rig, cost_ms, targets):
    rig.open("heavy", cost_ms, targets)
    rig.open("light")
    rig.settle()
    latencies = rig.saturate(["heavy", "light"], 3_000_000)
    assert len(latencies["light"]) * 2 == pytest.approx(1500, rel=0.05)
    assert len(latencies["heavy"]) * cost_ms * targets == pytest.approx(1500, rel=0.1)
    assert max(latencies["light"]) <= (2 * cost_ms + 2) * 1000


def test_idling_earns_no_credit(rig):
    rig.open("early")
    rig.open("late")
    rig.settle()
    rig.saturate(["early"], 1_000_000)
    rig.settle()
    assert max(rig.saturate(["early", "late"], 100_000)["early"]) <= 6000


def test_a_burst_of_starts_and_a_running_camera_both_advance(rig):
    rig.open("camera")
    rig.settle()
    for number in range(30):
        rig.open(f"new {number}")
    latencies = rig.saturate(["camera"], 30 * 2 * START_US)["camera"]
    assert max(latencies) <= START_US + 2000
    assert len(latencies) >= 29 * START_US / 2000
    assert len(rig.tracks) == 31


def test_one_start_does_not_wait_for_another_sessions_fifty(rig):
    rig.open("many", targets=50)
    rig.open("one")
    assert list(rig.settle()) == ["one", "many"]


def test_catching_up_takes_half_of_the_time_and_delays_a_camera_by_one_target(rig):
    rig.open("camera")
    rig.open("late", cost_ms=1)
    rig.settle()
    for number in range(1, 61):
        rig.settle(Locate("late", TINY._replace(stamp=Stamp(number))))
    rig.scheduler.submit(Start("late", PastFrame("id", 1), {1: Box(0, 0, 10, 5)}))
    latencies = rig.saturate(["camera"], 2 * (START_US + 57 * 10_000))["camera"]
    assert sorted(latencies)[-2] <= 12_000
    assert len(latencies) >= 57 * 5
    assert rig.settle()["late"].caught_up == {1: 60 * DEFAULT_FRAME_US}


def test_learning_follows_the_reply_and_gives_way_to_a_waiting_frame(rig):
    rig.open("a")
    rig.open("b")
    rig.settle()
    rig.settle(Locate("a", TINY), Locate("b", TINY))
    assert rig.events == ["locate 1", "reply", "locate 1", "reply", "learn 1", "learn 1"]


def test_time_counts_dropped_frames_but_not_refused_ones_or_starts(rig):
    rig.open("a")
    rig.settle()
    assert rig.settle(Locate("a", TINY, dropped=2)) == {"a": {0: 99_999}}
    assert isinstance(rig.settle(Locate("a", JUNK))["a"], BadFrameError)
    rig.settle(Start("a", unnumbered(TINY), {0: Box(0, 0, 2, 5)}))
    assert rig.settle(Locate("a", TINY)) == {"a": {0: 133_332}}


def test_a_refused_start_keeps_none_of_its_targets(rig):
    rig.open("a")
    rig.settle()
    refused = rig.settle(Start("a", unnumbered(TINY), {1: Box(0, 0, 2, 5), 2: Box(1, 0, 2, 5)}))
    assert isinstance(refused["a"], CapacityError)
    assert len(rig.tracks) == 1
    assert list(rig.settle(Locate("a", TINY))["a"]) == [0]


def test_removing_and_closing_free_targets_at_once(rig):
    rig.open("a", targets=3)
    rig.settle()
    rig.settle(Remove("a", 1))
    assert len(rig.tracks) == 2
    assert rig.settle(Locate("a", TINY), Close("a")) == {}
    assert not rig.tracks


@pytest.mark.parametrize(("failure", "kind"), [(ZeroDivisionError, KeepsightError), (MemoryError, CapacityError)])
def test_a_failing_tracker_costs_one_frame(rig, failure, kind):
    rig.open("a")
    rig.settle()
    rig.failure = failure
    assert type(rig.settle(Locate("a", TINY))["a"]) is kind
    rig.failure = None
    assert rig.settle(Locate("a", TINY)) == {"a": {0: 33_333}}


def test_a_broken_device_ends_the_worker(rig):
    rig.open("a")
    rig.settle()
    rig.failure = torch.AcceleratorError
    with pytest.raises(torch.AcceleratorError):
        rig.settle(Locate("a", TINY))


def test_a_batch_takes_every_decoded_target_of_one_configuration(monkeypatch):
    rig = Rig(monkeypatch, batched=True)
    for name, targets in {"a": 3, "b": 2, "4k": 1}.items():
        rig.open(name, targets=targets)
    rig.open("other", config=configure("eco-hc", {"recover": False}))
    rig.settle()
    rig.events.clear()
    for name in ("a", "other", "b"):
        rig.scheduler.submit(Locate(name, TINY))
    rig.held = []
    rig.scheduler.submit(Locate("4k", TINY))
    for _ in range(3):
        rig.scheduler.step()
    assert rig.events == ["locate 5", "reply", "reply", "learn 5", "locate 1", "reply", "learn 1"]
    rig.held.pop()()
    assert list(rig.settle()) == ["4k"]


@one_thread()
def test_real_batches_reach_the_right_sessions_and_survive_a_bad_frame(monkeypatch):
    monkeypatch.setattr(scheduling, "DECODE_WAIT_S", 60)  # so that each batch is whole
    boxes = {("a", 1): BOX, ("a", 2): BOX.moved(150, -40), ("b", 1): BOX.scaled(1.5)}
    engine, reference, replies = Engine("cpu", batched=True), Engine("cpu", batched=True), []
    engine.warm = engine.load  # trying every batch size would take long
    tracks = [reference.start(CONFIG, Frame(FRAMES[0]), box) for box in boxes.values()]
    first, *rest = (Footage([Picture(frame.tobytes(), "bgr", 640, 360)], Stamp(1)) for frame in FRAMES[:4])
    with ThreadPoolExecutor(2) as decoders:
        scheduler = Scheduler(engine, replies.append, decoders, Memory(1 << 40, 1 << 30))

        def run(*jobs):
            replies.clear()
            for job in jobs:
                scheduler.submit(job)
            while scheduler.busy:
                scheduler.step()
            return outcomes(replies)

        run(Open("a", CONFIG), Open("bad", CONFIG), Open("b", CONFIG))
        for (name, target), box in boxes.items():
            run(Start(name, unnumbered(first), {target: box}))
        for index, picture in enumerate(rest, 1):
            found = run(Locate("a", picture), Locate("bad", JUNK), Locate("b", picture))
            frame = Frame(FRAMES[index], index * DEFAULT_FRAME_US)
            assert [found[name][target] for name, target in boxes] == reference.locate([(t, frame) for t in tracks])
            assert isinstance(found["bad"], BadFrameError)


def test_a_cold_tracker_is_warmed_once_and_with_its_default_options(monkeypatch):
    rig = Rig(monkeypatch)
    rig.open("heavy", config=configure("eco-hc", {"samples": 100, "train_every": 1}))
    rig.open("plain")
    rig.settle()
    assert rig.warmed == [CONFIG]


def test_a_cold_tracker_is_warmed_with_the_weights_that_its_session_chose_and_no_others(rig):
    rig.open("a", config=configure("nanotrack", {"version": "v2", "recover": False}))
    rig.open("b", config=configure("fusion", {"network": "nanotrack", "recover": False}))
    rig.open("c", config=configure("nanotrack", {"version": "v2"}))
    rig.settle()
    assert rig.warmed == [configure("nanotrack", {"version": "v2"}), configure("fusion", {"network": "nanotrack"})]


def test_a_snapshot_too_large_for_the_store_is_not_made(monkeypatch):
    rig = Rig(monkeypatch)
    rig.scheduler = Scheduler(Engine("cpu"), rig.send, None, Memory(1 << 40, 1 << 30))
    rig.open("few", targets=2, config=configure("kcf"))
    rig.open("many", targets=4, config=configure("kcf"))
    rig.settle()
    monkeypatch.setattr(chores, "MAX_SNAPSHOT_BYTES", len(rig.settle(Save("few"))["few"]) * 3 // 2)
    assert [type(outcome) for outcome in rig.settle(Save("few"), Save("many")).values()] == [bytes, CapacityError]
