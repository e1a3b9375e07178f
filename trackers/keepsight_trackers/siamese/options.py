"""The Siamese trackers' options."""

from abc import abstractmethod
from typing import Literal, NamedTuple

from pydantic import Field

from keepsight_trackers.options import Options
from keepsight_trackers.siamese.published import NANOTRACK, R50, SIAMFC, SIAMRPN, encoders_for
from keepsight_trackers.weights import Weights

Dropout = Literal["none", "mc", "channel", "segment", "slice"]


class Source(NamedTuple):
    """A network's `module:Class` in `networks`, and its weights."""

    network: str
    weights: Weights


class Tuning(NamedTuple):
    """The settings of the loop that box-regressing networks share."""

    penalty: float
    """How hard a change of size or shape counts against a candidate."""
    window: float
    """How much of a candidate's score is its nearness to the last place."""
    size_rate: float
    as_published: bool = True
    """Crop whole pixels, keep a box 10 pixels across, and do not calibrate sizes."""
    rgb: bool = False


class SiameseOptions(Options):
    """What every Siamese tracker takes."""

    dropout: Dropout = Field(
        default="none",
        description="Match several masked copies of the template, as a guard against occlusion, for time: "
        "without single values (mc), channels, a rectangle (segment) or a side (slice).",
    )
    aggregate: Literal["explicit", "encoder"] = Field(
        default="explicit",
        description="How a dropout's passes are joined: by the largest group of overlapping boxes, "
        "or by a small trained network, which is faster.",
    )

    @property
    @abstractmethod
    def source(self) -> Source:
        """The network to load."""

    @property
    def encoders(self) -> Weights | None:
        """The file of encoders, if one is needed."""
        return encoders_for(self.source.weights) if self.dropout != "none" and self.aggregate == "encoder" else None

    @property
    def weights(self) -> tuple[Weights, ...]:
        return (self.source.weights, self.encoders) if self.encoders else (self.source.weights,)


class SiamFcOptions(SiameseOptions):
    """SiamFC's."""

    checkpoint: Literal["fd30", "huang"] = Field(
        default="fd30", description="FDSiamFC-30, or Huang's SiamFC, which is ten times the work."
    )

    @property
    def source(self) -> Source:
        return Source("siamfc:FdSiamFc" if self.checkpoint == "fd30" else "siamfc:SiamFc", SIAMFC[self.checkpoint])


class RegressionOptions(SiameseOptions):
    """Those of a network that regresses boxes."""

    @property
    @abstractmethod
    def tuning(self) -> Tuning:
        """The loop's settings."""


class SiamRpnOptions(RegressionOptions):
    """The bundled network's."""

    @property
    def source(self) -> Source:
        return Source("siamrpn:SiamRpn", SIAMRPN)

    @property
    def tuning(self) -> Tuning:
        return Tuning(0.15, 0.4, 0.4, as_published=False)


class NanoTrackOptions(RegressionOptions):
    """NanoTrack's."""

    version: Literal["v2", "v3"] = Field(
        default="v3", description="v2 is a smaller network: faster, and less accurate on the ground."
    )
    settings: Literal["measured", "published"] = Field(
        default="measured", description="The loop's settings: those that score best here, or the authors'."
    )

    @property
    def source(self) -> Source:
        return Source(f"nanotrack:NanoTrack{self.version.upper()}", NANOTRACK[self.version])

    @property
    def tuning(self) -> Tuning:
        published = Tuning(0.15, 0.49, 0.385) if self.version == "v2" else Tuning(0.138, 0.455, 0.348)
        return (
            published
            if self.settings == "published"
            else Tuning(0.055, 0.455, 0.37, as_published=False, rgb=self.version == "v2")
        )


class SiamRpnR50Options(RegressionOptions):
    """SiamRPN++'s."""

    checkpoint: Literal["mmtracking-lasot", "mmtracking-otb100", "pysot", "pysot-otb"] = Field(
        default="mmtracking-lasot",
        description="Whose weights, each with its authors' settings. pysot's must be downloaded by hand.",
    )

    @property
    def source(self) -> Source:
        return Source("siamrpn_r50:SiamRpnR50", R50[self.checkpoint])

    @property
    def tuning(self) -> Tuning:
        special = {"mmtracking-otb100": Tuning(0.4, 0.5, 0.4), "pysot-otb": Tuning(0.24, 0.5, 0.25)}
        return special.get(self.checkpoint, Tuning(0.05, 0.42, 0.38))
