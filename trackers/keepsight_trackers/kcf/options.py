"""The options of the kernelized correlation filters."""

from typing import Literal

from pydantic import Field

from keepsight_trackers.options import Options


class KcfOptions(Options):
    """With `scale=fixed` and `subcell=false`, KCF as published."""

    scale: Literal["filter", "fixed"] = Field(
        default="filter", description="Follow the size with the scale filter, or keep the first size, which is faster."
    )
    subcell: bool = Field(default=True, description="Refine the peak between cells. Off, the box moves by whole cells.")
    learning_rate: float = Field(
        default=0.02, ge=0.001, le=0.5, description="The newest frame's weight. Higher adapts and drifts sooner."
    )


class RobustKcfOptions(KcfOptions):
    """KCF's options, and the two that govern the error map."""

    tau: float = Field(
        default=1e-3, ge=1e-6, le=10, description="The price of the error map. Higher leaves it sparser, nearer to KCF."
    )
    iterations: int = Field(
        default=10, ge=0, le=200, description="Alternations a frame. More discount more of the label, and cost time."
    )
