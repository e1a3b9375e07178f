"""The keepsight SDK: follow objects in live video through a keepsight server."""

from keepsight.errors import (
    BadBoxError,
    BadFrameError,
    BadInputError,
    BadOptionError,
    CapacityError,
    KeepsightError,
    WeightsError,
)
from keepsight.values import Box, Observation, State, Velocity

__all__ = [
    "BadBoxError",
    "BadFrameError",
    "BadInputError",
    "BadOptionError",
    "Box",
    "CapacityError",
    "KeepsightError",
    "Observation",
    "State",
    "Velocity",
    "WeightsError",
]
