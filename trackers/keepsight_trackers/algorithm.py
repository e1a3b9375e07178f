"""The interface that a tracking algorithm implements: three verbs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from keepsight.values import Box
from keepsight_trackers.frame import Frame

if TYPE_CHECKING:
    from keepsight_trackers.stages import Runner


@dataclass(kw_only=True, eq=False)
class Target:
    """All that an algorithm knows of one target. Dropping it frees it."""

    cg_iterations: int = 0
    """Conjugate-gradient iterations not yet reported."""

    def take_iterations(self) -> int:
        """They are handed out once."""
        iterations, self.cg_iterations = self.cg_iterations, 0
        return iterations


T = TypeVar("T", bound=Target)


class View(NamedTuple, Generic[T]):
    """A target, a frame, and a place in that frame."""

    target: T
    frame: Frame
    box: Box


class Estimate(NamedTuple):
    """An algorithm's best guess. `peak` is 0 or less where nothing matches, and rises with the match."""

    box: Box
    peak: float


class Algorithm(ABC, Generic[T]):
    """Configuration and weights, and nothing about any one target. Built as `Class(options, runner)`."""

    seen_above = 0.42
    """The share of a target's usual peak above which it counts as seen."""
    later_share = 0.5
    """The share of its peak on the frame that it was learned from that a target usually keeps on later ones."""
    unseen_growth = 1.0
    """How far the size that it gives on a weak match may be followed, as a factor of the size last seen."""
    calibrated = False
    """Whether every target's usual peak is 1, so that none is measured."""
    runner: "Runner"
    """Set by the engine, for snapshots."""

    @abstractmethod
    def start(self, frame: Frame, box: Box) -> T:
        """Learn a new target from one frame."""

    @abstractmethod
    def locate(self, views: Sequence[View[T]]) -> list[Estimate]:
        """Look for each target around its view's box. It may note what it found, but the model does not change."""

    @abstractmethod
    def learn(self, views: Sequence[View[T]]) -> None:
        """Adapt each target's model to the box that `locate` last gave for it, in the same frame."""
