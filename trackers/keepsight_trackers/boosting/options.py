"""The options of the boosting trackers."""

from typing import Literal

from pydantic import Field

from keepsight_trackers.options import Options

UpdatePatches = Literal["distractors", "particles", "random", "corners"]
_UPDATE_PATCHES = (
    "What is learned from besides the tracked patch: the best-scoring other places, "
    "places drawn by their weight, places drawn evenly, or four fixed places on the diagonals."
)


class BoostOptions(Options):
    """The defaults were chosen by measurement: see `docs/trackers/boosting.md`."""

    selectors: int = Field(
        default=96, ge=8, le=400, description="Weak classifiers that vote. More give a steadier score, and cost time."
    )
    pool: int = Field(
        default=12,
        ge=2,
        le=100,
        description="Weak classifiers that each selector chooses from. More fit closer, and take longer to train.",
    )
    search: Literal["particles", "dense"] = Field(
        default="particles",
        description="Score the places that a particle filter proposes, or every place in reach (far slower).",
    )
    particles: int = Field(
        default=320, ge=20, le=4000, description="Places scored a frame. More miss fewer sudden moves, and cost time."
    )
    scale: bool = Field(default=True, description="Follow the target's size. Off, the box keeps its first size.")
    update_patches: UpdatePatches = Field(default="particles", description=_UPDATE_PATCHES)
    seed: int = Field(default=0, ge=0, le=2**32 - 1, description="Fixes every random draw: equal seeds, equal tracks.")


class SemiBoostOptions(BoostOptions):
    """Adds the prior."""

    update_patches: UpdatePatches = Field(default="random", description=_UPDATE_PATCHES)
    prior_selectors: int = Field(
        default=256,
        ge=8,
        le=1000,
        description="Weak classifiers that vote in the frozen prior. More give steadier labels, and a slower start.",
    )
