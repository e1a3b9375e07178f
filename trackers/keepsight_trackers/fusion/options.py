"""Fusion's options."""

from typing import Literal

from pydantic import Field

from keepsight_trackers.options import Options
from keepsight_trackers.siamese.options import NanoTrackOptions, RegressionOptions, SiamRpnOptions
from keepsight_trackers.weights import Weights


class FusionOptions(Options):
    """The parts' own settings are fixed, since the rules that join them were measured with those."""

    network: Literal["siamrpn", "nanotrack"] = Field(
        default="siamrpn", description="The bundled network, or NanoTrack v3: a download, slower, and less in doubt."
    )

    @property
    def regression(self) -> RegressionOptions:
        """The network's options."""
        return SiamRpnOptions() if self.network == "siamrpn" else NanoTrackOptions(version="v3")

    @property
    def weights(self) -> tuple[Weights, ...]:
        return self.regression.weights
