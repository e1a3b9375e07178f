"""Proof without a GPU that every stage could be recorded as a CUDA graph.

The stages run on `meta` tensors, which have no values to branch on. That alone lets through host tensors and
operations that wait for the device, so a dispatch mode rejects those.
"""

import pkgutil

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from keepsight_trackers import configure
from keepsight_trackers.algorithm import View
from keepsight_trackers.batching import BatchedRunner
from keepsight_trackers.engine import WARM_FRAMES
from keepsight_trackers.frame import Frame
from tests.trackers.tracking import BOX, CONFIGURATIONS, FRAMES

META = torch.device("meta")
WAITING = {"_linalg_eigh", "_linalg_svd", "_linalg_check_errors", "multinomial"}
"""These have fixed shapes, but on CUDA read a status back."""
VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class BrokenRuleError(Exception):
    pass


class OnlyOnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        with self:
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if name in ("index", "index_put", "index_put_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = name in WAITING or VALUE_DEPENDENT.intersection(func.tags)
        if waits:
            raise BrokenRuleError(f"{func} waits for the device")
        devices = {x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
        if devices | {kwargs.get("device") or META} != {META}:
            raise BrokenRuleError(f"{func} touches the host")
        return func(*args, **kwargs)


class NoUploads(TorchFunctionMode):
    """Values written in the code reach a `meta` tensor without passing the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        indexes = args[1] if func is torch.Tensor.__getitem__ else ()
        by_list = any(isinstance(index, list) for index in (indexes if isinstance(indexes, tuple) else [indexes]))
        if by_list or func in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            raise BrokenRuleError(f"{func} uploads from the host")
        return func(*args, **(kwargs or {}))


class Inspector(BatchedRunner):
    def __init__(self, device=META):
        super().__init__(device)
        self.shapes = {}

    def _on_rows(self, stage, rows, *inputs):
        shapes = [(x.shape[1:], x.dtype) for x in inputs]
        assert self.shapes.setdefault(stage.__qualname__, shapes) == shapes, "a graph's inputs must keep their shapes"
        with NoUploads(), OnlyOnDevice():
            return super()._on_rows(stage, rows, *inputs)

    def read_back(self, output):
        return np.zeros(output.shape, np.float32)


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize(
    ("tracker", "options"),
    CONFIGURATIONS,
)
def test_no_stage_touches_the_host_or_waits(tracker, options, monkeypatch):
    monkeypatch.setattr("keepsight_trackers.eco.model.FIRST_STEPS", 1)  # `meta` is slow, and all steps are alike
    config, runner, frame = configure(tracker, options), Inspector(), Frame(FRAMES[0])
    algorithm = pkgutil.resolve_name(config.entry.algorithm)(config.options, runner)
    views = [View(algorithm.start(frame, BOX), frame, BOX)]
    algorithm.locate(views * 2)
    for _ in range(WARM_FRAMES // 2):
        algorithm.learn(views)
    assert all(len(each.shapes) >= 2 for each in runner.family())


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.sum() > 0),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x[[0, 2]],
        lambda x: x * x.new_tensor(2.0),
        lambda x: x + torch.ones(3).to(x.device),
        lambda x: x.cpu(),
        lambda x: torch.linalg.eigh(x),
    ],
)
def test_the_check_catches(fault):
    x = torch.empty(3, 3, device=META)
    with torch.inference_mode(), NoUploads(), OnlyOnDevice(), pytest.raises(BrokenRuleError):
        fault(x)
