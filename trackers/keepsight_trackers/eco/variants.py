"""The two ECO trackers, which differ in their features."""

from torch import Tensor

from keepsight_trackers.eco.algorithm import Block, Eco
from keepsight_trackers.eco.options import EcoHcOptions, EcoOptions
from keepsight_trackers.features.colour_names import ColourNames
from keepsight_trackers.features.fhog import Fhog
from keepsight_trackers.features.resnet import load_resnet
from keepsight_trackers.stages import Runner
from keepsight_trackers.tune import P


class EcoHc(Eco):
    """ECO on hand-crafted features: fHOG and colour names."""

    def __init__(self, options: EcoHcOptions, runner: Runner) -> None:
        side = P("side", 192)
        self._fhog, self._names = Fhog(side, P("hcell", 6), runner.device), ColourNames(4, runner.device)
        blocks = [Block(self._fhog.cell, Fhog.channels, P("hc", 10), P("hw", 1.0)), Block(4, ColourNames.channels, P("cc", 3), P("cw", 1.0))]
        super().__init__(options, runner, side, blocks)

    def features(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        return [self._fhog(patches), self._names(patches, gray)]


class EcoDeep(Eco):
    """ECO on fHOG and two layers of ResNet-18."""

    def __init__(self, options: EcoOptions, runner: Runner) -> None:
        side = P("side", 192)
        from keepsight_trackers.weights import Weights
        w = Weights("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807", "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81", "") if P("tv", 0) else options.weights[0]
        self._fhog, self._resnet = Fhog(side, P("hcell", 4), runner.device), load_resnet(w, runner.device)
        sh = P("shallow", 0); d = P("depth", 6)
        blocks = [Block(self._fhog.cell, Fhog.channels, 10, P("hw", 1.0)),
                  Block(*((4, 64) if sh < 3 else (8, 128)), P("sc", 16), P("sw", 1.0), 0.375 if sh == 0 else 0.1),
                  Block(*((16, 256) if d > 4 else (8, 128)), P("dc", 64), P("dw", 1.0), 1 / 32)]
        super().__init__(options, runner, side, blocks)

    def features(self, patches: Tensor, gray: Tensor) -> list[Tensor]:
        return [self._fhog(patches), *self._resnet(patches)]
