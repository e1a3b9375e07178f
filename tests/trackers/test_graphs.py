"""`Graphs` on a CPU, against a model of CUDA's graphs that replays operations and enforces torch's documented rules.

A replay runs no Python, and uses the very tensors that it recorded. So a stage that reads a changing value from the
host, or a graph that outlives a move of the pool, gives other boxes here as it would on a GPU.
"""

import itertools
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from keepsight import CapacityError
from keepsight_trackers import configure
from keepsight_trackers.batching import BatchedRunner
from keepsight_trackers.engine import Engine
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.frame import Frame
from keepsight_trackers.graphs import STREAMS, Graphs
from keepsight_trackers.pool import FIRST_CAPACITY
from tests.trackers.tracking import BOX, FRAMES

CPU = torch.device("cpu")
ONES = [torch.ones(2)]


@dataclass(frozen=True)
class Stream:
    number: int

    def wait_stream(self, other):
        """A CPU's work is always done."""


DEFAULT = Stream(-1)


class Recorder(TorchDispatchMode):
    def __init__(self, operations):
        super().__init__()
        self._operations = operations

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self._operations.append((func, args, kwargs or {}, result))
        return result


class Graph:
    """Those recorded on one stream share cuBLAS's workspace, which the end of any of them frees."""

    operations = workspace = None

    def replay(self):
        assert self.workspace, "this graph, or another of its stream, has been destroyed"
        for func, args, kwargs, recorded in self.operations:
            for old, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    def pool(self):
        return id(self)

    def reset(self):
        if self.workspace:
            self.workspace.clear()
        self.workspace = None

    __del__ = reset


class Cuda:
    """What `Graphs` uses of `torch.cuda`."""

    CUDAGraph, device = Graph, nullcontext

    def __init__(self):
        self._numbers, self._thread = itertools.cycle(range(STREAMS)), threading.local()
        self._workspaces, self._capturing = {}, False

    def Stream(self, device):  # noqa: N802
        return Stream(next(self._numbers))

    def current_stream(self):
        return getattr(self._thread, "stream", DEFAULT)

    @contextmanager
    def stream(self, stream):
        before, self._thread.stream = self.current_stream(), stream
        try:
            yield
        finally:
            self._thread.stream = before

    def synchronize(self, device=None):
        assert not self._capturing, "not permitted while a stream is capturing"

    @contextmanager
    def graph(self, graph, pool, stream, capture_error_mode):
        self.synchronize()
        graph.operations, graph.workspace = [], self._workspaces.get(stream) or ["allocated"]
        self._workspaces[stream], self._capturing = graph.workspace, True
        before, self._thread.stream = self.current_stream(), stream
        try:
            with Recorder(graph.operations):
                yield
        finally:
            self._capturing = False
        self._thread.stream = before  # like torch, not after a failure


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    model = Cuda()
    for name in ("CUDAGraph", "Stream", "current_stream", "device", "graph", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, getattr(model, name))
    monkeypatch.setattr("keepsight_trackers.graphs._in_use", weakref.WeakKeyDictionary())
    return model


def boxes(config):
    """Of targets that start one by one, until the pool has grown under the first ones' graphs."""
    engine, tracks, seen = Engine(batched=True), [], []
    for index, picture in enumerate(FRAMES[:8]):
        frame = Frame(picture, index * 33_333)
        seen += [each.box for each in engine.locate([(track, frame) for track in tracks[:2]])]
        tracks += [engine.start(config, frame, BOX.moved(index, 0))] if index < 2 else []
        if index == 3:
            runners = engine.algorithm(config).runner.family()
            tracks += [runner.new_row() for runner in runners for _ in range(FIRST_CAPACITY)]
    return seen


@pytest.mark.parametrize("tracker", ["fusion", "kcf-l1"])
def test_replays_give_the_boxes_of_plain_runs(tracker, monkeypatch):
    monkeypatch.setattr("keepsight_trackers.eco.model.FIRST_STEPS", 2)  # recording is slow, and all steps are alike
    monkeypatch.setattr(Fhog, "__call__", Fhog.in_torch)
    plain, make, made = boxes(configure(tracker)), BatchedRunner.__init__, []

    def with_graphs(runner, device):
        make(runner, device)
        runner._graphs = Graphs(device)
        made.append(runner._graphs)

    monkeypatch.setattr(BatchedRunner, "__init__", with_graphs)
    assert boxes(configure(tracker)) == plain
    assert made
    assert all(graphs._recordings for graphs in made)


def test_a_failed_recording_harms_no_later_one_however_long_its_error_is_kept(cuda):
    graphs, calls = Graphs(CPU), itertools.count()

    def runs_out_while_recording(x):
        if next(calls):
            raise torch.OutOfMemoryError

    graphs.run("negate", torch.neg, ONES)
    with pytest.raises(torch.OutOfMemoryError) as kept:
        graphs.run("too large", runs_out_while_recording, ONES)
    assert cuda.current_stream() == DEFAULT
    graphs.run("negate", torch.neg, ONES)
    kept.value.__traceback__ = None
    del kept
    assert graphs.run("negate", torch.neg, ONES).tolist() == [-1, -1]


def test_threads_record_in_turn():
    def slowly(x):
        time.sleep(0.02)
        return -x

    def use(graphs):
        for key in range(3):
            result = graphs.run(key, slowly, ONES)
            graphs.clear()
        return result.tolist()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(use, [Graphs(CPU) for _ in range(3)])) == [[-1, -1]] * 3


def test_no_two_share_a_stream():
    running = [Graphs(CPU) for _ in range(STREAMS)]
    for graphs in running:
        graphs.run("negate", torch.neg, ONES)
    with pytest.raises(CapacityError, match="room for 32"):
        Graphs(CPU)
    del running[7]
    Graphs(CPU).run("negate", torch.neg, ONES)
    assert all(graphs.run("negate", torch.neg, ONES).tolist() == [-1, -1] for graphs in running)
