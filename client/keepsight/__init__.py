"""The keepsight SDK: follow objects in live video through a keepsight server."""

from importlib import import_module
from typing import TYPE_CHECKING

from keepsight.errors import (
    AccessError,
    BadBoxError,
    BadFrameError,
    BadInputError,
    BadOptionError,
    CapacityError,
    KeepsightError,
    NotFoundError,
    SessionEndedError,
    SourceError,
    UnavailableError,
    WeightsError,
)
from keepsight.values import Box, Observation, Point, State, Velocity

if TYPE_CHECKING:
    from keepsight.aio import AsyncClient, AsyncSession
    from keepsight.client import Client, Session
    from keepsight.images import RawImage
    from keepsight.packets import Packet
    from keepsight.records import Past, Recovery, Result, SessionInfo, Target, TrackerInfo

__all__ = [
    "AccessError",
    "AsyncClient",
    "AsyncSession",
    "BadBoxError",
    "BadFrameError",
    "BadInputError",
    "BadOptionError",
    "Box",
    "CapacityError",
    "Client",
    "KeepsightError",
    "NotFoundError",
    "Observation",
    "Packet",
    "Past",
    "Point",
    "RawImage",
    "Recovery",
    "Result",
    "Session",
    "SessionEndedError",
    "SessionInfo",
    "SourceError",
    "State",
    "Target",
    "TrackerInfo",
    "UnavailableError",
    "Velocity",
    "WeightsError",
]

# These load gRPC or numpy, which a program that wants only `Box` should not wait for.
_LAZY = {
    "aio": ("AsyncClient", "AsyncSession"),
    "client": ("Client", "Session"),
    "images": ("RawImage",),
    "packets": ("Packet",),
    "records": ("Past", "Recovery", "Result", "SessionInfo", "Target", "TrackerInfo"),
}


def __getattr__(name: str) -> object:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"keepsight.{module}"), name)
    raise AttributeError(f"module 'keepsight' has no attribute {name!r}")
