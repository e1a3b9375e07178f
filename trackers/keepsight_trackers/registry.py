"""The list of trackers, and the checking of a name and options against it. Nothing here loads torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from keepsight.errors import BadOptionError
from keepsight_trackers.boosting.options import BoostOptions, SemiBoostOptions
from keepsight_trackers.eco.options import EcoHcOptions, EcoOptions
from keepsight_trackers.fusion.options import FusionOptions
from keepsight_trackers.kcf.options import KcfOptions, RobustKcfOptions
from keepsight_trackers.options import Options
from keepsight_trackers.siamese.options import NanoTrackOptions, SiamFcOptions, SiamRpnOptions, SiamRpnR50Options


@dataclass(frozen=True)
class Entry:
    """A kind of tracker."""

    summary: str
    options: type[Options]
    algorithm: str
    """`module:Class` of its `Algorithm`, imported on first use."""
    cpu_only: bool = False


_REGRESSION = "keepsight_trackers.siamese.regression:Regression"
TRACKERS: Mapping[str, Entry] = {
    "fusion": Entry(
        "ECO-HC joined with a Siamese network", FusionOptions, "keepsight_trackers.fusion.algorithm:Fusion"
    ),
    "eco-hc": Entry("ECO on fHOG and colour names", EcoHcOptions, "keepsight_trackers.eco.algorithm:EcoHc"),
    "kcf": Entry("Kernelized correlation filter", KcfOptions, "keepsight_trackers.kcf.algorithm:Kcf"),
    "kcf-l1": Entry("KCF under the ℓ1 loss", RobustKcfOptions, "keepsight_trackers.kcf.algorithm:KcfL1"),
    "kcf-l1l2": Entry("KCF under the elastic net", RobustKcfOptions, "keepsight_trackers.kcf.algorithm:KcfElasticNet"),
    "kcf-l21": Entry("KCF under the ℓ2,1 loss", RobustKcfOptions, "keepsight_trackers.kcf.algorithm:KcfL21"),
    "eco": Entry("ECO on fHOG and ResNet-18", EcoOptions, "keepsight_trackers.eco.algorithm:Eco"),
    "boost": Entry(
        "On-line boosting of Haar-like features",
        BoostOptions,
        "keepsight_trackers.boosting.algorithm:Boost",
        cpu_only=True,
    ),
    "semiboost": Entry(
        "On-line boosting held to a prior from the first frame",
        SemiBoostOptions,
        "keepsight_trackers.boosting.algorithm:SemiBoost",
        cpu_only=True,
    ),
    "siamrpn": Entry("A small SiamRPN++ that comes with the package", SiamRpnOptions, _REGRESSION),
    "siamrpn-r50": Entry("SiamRPN++ on ResNet-50, for a GPU", SiamRpnR50Options, _REGRESSION),
    "nanotrack": Entry("NanoTrack v2 and v3", NanoTrackOptions, _REGRESSION),
    "siamfc": Entry(
        "Fully convolutional Siamese", SiamFcOptions, "keepsight_trackers.siamese.scale_search:ScaleSearch"
    ),
}
DEFAULT_TRACKER = "fusion"


@dataclass(frozen=True)
class Config:
    """A tracker's name with checked options. Targets with equal configurations share weights and batches."""

    name: str
    options: Options

    @property
    def entry(self) -> Entry:
        """The kind of tracker."""
        return TRACKERS[self.name]

    def fetch_weights(self) -> None:
        """Make sure that the tracker's weights are on disk and sound. May download; raises `WeightsError`."""
        for weights in self.options.weights:
            weights.fetch()


def configure(name: str = DEFAULT_TRACKER, options: Mapping[str, object] | None = None) -> Config:
    """Check a tracker's name and its options, given as values or as text. Raises `BadOptionError`."""
    if name not in TRACKERS:
        raise BadOptionError(f"there is no tracker {name!r}; choose from {', '.join(TRACKERS)}")
    model, given = TRACKERS[name].options, dict(options or {})
    try:
        return Config(name, model.model_validate(given))
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        allowed = {option.name: option.allowed for option in model.describe()}
        if key not in allowed:
            raise BadOptionError(f"{name} has no option {key!r}; it has {', '.join(allowed)}") from None
        raise BadOptionError(f"{name}'s option {key} must be {allowed[key]}; got {given[key]!r}") from None
