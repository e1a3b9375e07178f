"""ECO's options."""

from typing import Literal

from pydantic import Field

from keepsight_trackers.options import Options
from keepsight_trackers.weights import OnHub, Weights

SAMPLES_HELP = (
    "Past samples kept, each the mean of the frames between two trainings. More remember more views, for time."
)
RESNET = OnHub(
    name="resnet18.a1_in1k",
    repository="timm/resnet18.a1_in1k",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    licence="Apache-2.0",
)


class EcoHcOptions(Options):
    """`factorize=false`, `mixture=false` and `train_every=1` each switch off one of the paper's three ideas."""

    factorize: bool = Field(
        default=True,
        description="Learn a projection to fewer channels. Off, every channel has a filter, which is slower.",
    )
    mixture: bool = Field(
        default=True, description="Merge similar past samples. Off, the oldest is forgotten, so raise `samples`."
    )
    train_every: int = Field(
        default=6, ge=1, le=30, description="Frames between trainings. Higher is faster, and later to adapt."
    )
    samples: int = Field(default=15, ge=2, le=240, description=SAMPLES_HELP)
    learning_rate: float = Field(
        default=0.012, ge=0.001, le=0.1, description="The newest frame's weight. Higher adapts and drifts sooner."
    )
    cg_steps: int = Field(
        default=5, ge=1, le=30, description="Conjugate-gradient steps a training. More fit closer, and cost time."
    )
    search_factor: float = Field(
        default=4.5,
        ge=2,
        le=8,
        description="The searched square's side, in target sizes. Higher follows faster motion, and sees less detail.",
    )
    scale: Literal["filter", "search", "fixed"] = Field(
        default="filter",
        description="How the size is followed: by the scale filter, by searching several sizes (slow), or not at all.",
    )
    search_steps: int = Field(
        default=1,
        ge=1,
        le=3,
        description="With scale=search, the sizes tried on each side of the last. More follow a faster zoom, for time.",
    )


class EcoOptions(EcoHcOptions):
    """The same options, for the tracker that loads a network."""

    samples: int = Field(default=15, ge=2, le=60, description=SAMPLES_HELP)

    @property
    def weights(self) -> tuple[Weights, ...]:
        return (RESNET,)
