"""The list of trackers, and the checking of a name and options against it. Nothing here loads torch."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from keepsight.errors import BadOptionError
from keepsight_trackers.options import Options


@dataclass(frozen=True)
class Entry:
    """A kind of tracker."""

    summary: str
    options: type[Options]
    algorithm: str
    """`module:Class` of its `Algorithm`, imported on first use."""
    cpu_only: bool = False


def _entry(algorithm: str, options: str, summary: str, *, cpu_only: bool = False) -> Entry:
    """`algorithm` is `folder.module:Class`, and `options` is a class in that folder's `options.py`."""
    model = pkgutil.resolve_name(f"{__package__}.{algorithm.partition('.')[0]}.options:{options}")
    return Entry(summary, model, f"{__package__}.{algorithm}", cpu_only)


TRACKERS: Mapping[str, Entry] = {
    "fusion": _entry("fusion.algorithm:Fusion", "FusionOptions", "ECO-HC joined with a Siamese network"),
    "eco-hc": _entry("eco.algorithm:EcoHc", "EcoHcOptions", "ECO on fHOG and colour names"),
    "eco": _entry("eco.algorithm:Eco", "EcoOptions", "ECO on fHOG and ResNet-18"),
    "siamrpn": _entry("siamese.regression:Regression", "SiamRpnOptions", "A small SiamRPN++, in the package"),
    "siamrpn-r50": _entry("siamese.regression:Regression", "SiamRpnR50Options", "SiamRPN++ on ResNet-50, for a GPU"),
    "nanotrack": _entry("siamese.regression:Regression", "NanoTrackOptions", "NanoTrack v2 and v3"),
    "siamfc": _entry("siamese.scale_search:ScaleSearch", "SiamFcOptions", "Fully convolutional Siamese"),
    "kcf": _entry("kcf.algorithm:Kcf", "KcfOptions", "Kernelized correlation filter"),
    "kcf-l1": _entry("kcf.algorithm:KcfL1", "RobustKcfOptions", "KCF under the ℓ1 loss"),
    "kcf-l1l2": _entry("kcf.algorithm:KcfElasticNet", "RobustKcfOptions", "KCF under the elastic net"),
    "kcf-l21": _entry("kcf.algorithm:KcfL21", "RobustKcfOptions", "KCF under the ℓ2,1 loss"),
    "boost": _entry("boosting.algorithm:Boost", "BoostOptions", "On-line boosting of Haar features", cpu_only=True),
    "semiboost": _entry("boosting.algorithm:SemiBoost", "SemiBoostOptions", "Boosting held to a prior", cpu_only=True),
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
