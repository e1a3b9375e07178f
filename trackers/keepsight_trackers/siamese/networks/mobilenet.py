"""MobileNetV3-small as far as stride 16: the backbone of NanoTrack and of the bundled network."""

from typing import NamedTuple

from torch import Tensor, nn


class Plan(NamedTuple):
    """One inverted residual block. `squeezed` is the width of its squeeze-and-excite, or 0."""

    inputs: int
    hidden: int
    outputs: int
    kernel: int
    stride: int
    squeezed: int
    activation: type[nn.ReLU | nn.Hardswish]


PLANS = (
    Plan(16, 16, 16, 3, 2, 8, nn.ReLU),
    Plan(16, 72, 24, 3, 2, 0, nn.ReLU),
    Plan(24, 88, 24, 3, 1, 0, nn.ReLU),
    Plan(24, 96, 40, 5, 2, 24, nn.Hardswish),
    Plan(40, 240, 40, 5, 1, 64, nn.Hardswish),
    Plan(40, 240, 40, 5, 1, 64, nn.Hardswish),
    Plan(40, 120, 48, 5, 1, 32, nn.Hardswish),
    Plan(48, 144, 48, 5, 1, 40, nn.Hardswish),
    Plan(48, 288, 96, 5, 1, 72, nn.Hardswish),
)


def convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """A padded convolution and its batch norm."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(outputs)]


class SqueezeExcite(nn.Module):
    """Scales each channel by a function of all the channels' means."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.fc = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1), nn.Hardsigmoid()
        )
        self.mean = nn.AdaptiveAvgPool2d(1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.fc(self.mean(maps))


class Block(nn.Module):
    """Expand, filter each channel, and project. NanoTrack excites before the activation, and the paper after it."""

    def __init__(self, plan: Plan, *, excite_first: bool) -> None:
        super().__init__()
        inputs, hidden, outputs, kernel, stride, squeezed, activation = plan
        expand = [*convolution(inputs, hidden), activation()] if hidden != inputs else []
        middle = [activation(), SqueezeExcite(hidden, squeezed) if squeezed else nn.Identity()]
        if excite_first and expand:
            middle.reverse()
        filters = convolution(hidden, hidden, kernel, stride, groups=hidden)
        self.conv = nn.Sequential(*expand, *filters, *middle, *convolution(hidden, outputs))
        self._residual = stride == 1 and inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.conv(maps) if self._residual else self.conv(maps)


def mobilenet(blocks: int, *, excite_first: bool) -> nn.Sequential:
    """The stem and the first `blocks` blocks."""
    stem = nn.Sequential(*convolution(3, 16, 3, 2), nn.Hardswish())
    return nn.Sequential(stem, *(Block(plan, excite_first=excite_first) for plan in PLANS[:blocks]))
