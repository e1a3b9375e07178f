import pytest
import torch

from benchmarks.untrained import untrained_weights
from keepsight.errors import WeightsError
from keepsight_trackers import TRACKERS, configure

torch.set_num_threads(1)  # on small tensors, more threads only wait for each other


@pytest.fixture
def untrained():
    with untrained_weights():
        yield


@pytest.fixture(scope="session", params=[name for name in TRACKERS if name != "siamrpn-r50"])
def name(request):
    """Each tracker's name in turn, with its real weights at hand. SiamRPN++ takes a CPU a second for a frame."""
    try:
        configure(request.param).fetch_weights()
    except WeightsError as error:
        pytest.skip(f"needs a download: {error}")
    return request.param
