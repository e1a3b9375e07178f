"""keepsight's trackers, without a server. Importing this does not load torch; creating a tracker does."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keepsight_trackers.registry import DEFAULT_TRACKER, TRACKERS, Config, configure
    from keepsight_trackers.tracker import Tracker, create

__all__ = ["DEFAULT_TRACKER", "TRACKERS", "Config", "Tracker", "configure", "create"]

# onnxruntime's official builds report their use over the network, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> object:
    """These load pydantic and OpenCV, which `keepsight --help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'tracker' if name in ('Tracker', 'create') else 'registry'}"), name)
