"""The keepsight SDK: follow objects in live video through a keepsight server."""

from importlib import import_module
from typing import TYPE_CHECKING

from keepsight.errors import (
    BadBoxError,
    BadFrameError,
    BadInputError,
    BadOptionError,
    CapacityError,
    KeepsightError,
    NotFoundError,
    SessionEndedError,
    UnavailableError,
    WeightsError,
)
from keepsight.values import Box, Observation, State, Velocity

if TYPE_CHECKING:
    from keepsight.aio import AsyncClient, AsyncSession
    from keepsight.client import Client, Session
    from keepsight.records import Result, SessionInfo, Target, TrackerInfo

__all__ = [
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
    "Result",
    "Session",
    "SessionEndedError",
    "SessionInfo",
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
    "records": ("Result", "SessionInfo", "Target", "TrackerInfo"),
}


def __getattr__(name: str) -> object:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"keepsight.{module}"), name)
    raise AttributeError(f"module 'keepsight' has no attribute {name!r}")
