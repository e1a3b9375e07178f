"""What every tracker's options have in common, and how they are described to users."""

from typing import Literal, NamedTuple, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from keepsight_trackers.weights import Weights


class OptionInfo(NamedTuple):
    """One option, as text for a listing."""

    name: str
    default: str
    allowed: str
    description: str


class Options(BaseModel):
    """Base of a tracker's options. Every number has `ge` and `le` bounds, since clients choose the values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    recover: bool = Field(
        default=True,
        description="Judge whether the target is seen, and coast without learning while it is not. "
        "Off, the bare algorithm runs and always claims TRACKING.",
    )

    @property
    def weights(self) -> tuple[Weights, ...]:
        """The files that a tracker with these options loads."""
        return ()

    @classmethod
    def choices(cls) -> list[Self]:
        """The defaults, and then each other choice of each option that has a list of them."""
        lists = {name: get_args(field.annotation) for name, field in cls.model_fields.items()}
        return [cls(), *(cls.model_validate({name: each}) for name, listed in lists.items() for each in listed)]

    @classmethod
    def describe(cls) -> list[OptionInfo]:
        """Every option with its default and its range."""
        return [
            OptionInfo(name, str(field.default).lower(), _allowed(field), field.description or "")
            for name, field in cls.model_fields.items()
        ]


def _allowed(field: FieldInfo) -> str:
    if field.annotation is bool:
        return "true or false"
    if get_origin(field.annotation) is Literal:
        return " or ".join(get_args(field.annotation))
    low, high = field.metadata
    return f"{'a whole number' if field.annotation is int else 'a number'} from {low.ge} to {high.le}"
