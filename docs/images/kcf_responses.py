"""Draws kcf-responses.png: what each loss makes of one frame. Run it as `python docs/images/kcf_responses.py`."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from keepsight.scene import Scene
from keepsight_trackers import configure
from keepsight_trackers.algorithm import View
from keepsight_trackers.frame import Frame
from keepsight_trackers.kcf.algorithm import Kcf, KcfElasticNet, KcfL1, KcfL21, cut
from keepsight_trackers.stages import SoloRunner

LOSSES = {"kcf": Kcf, "kcf-l1": KcfL1, "kcf-l1l2": KcfElasticNet, "kcf-l21": KcfL21}
STRONG = {"tau": 1e-3, "iterations": 200}
"""Far more alternations than the default, so that the losses' differences can be seen."""


def anisotropic_part(response: np.ndarray) -> np.ndarray:
    """Each value less the mean of all that lie as far from the middle."""
    rings = np.square(np.indices(response.shape) - len(response) // 2).sum(0)
    return response - np.bincount(rings.ravel(), response.ravel())[rings] / np.bincount(rings.ravel())[rings]


def main() -> None:
    scene, runner = Scene(), SoloRunner(torch.device("cpu"))
    frame, box = Frame(scene.frame(130)), scene.box(130)
    figure = Figure((11, 4.6), dpi=100, layout="constrained")
    grid = figure.subplots(2, 5)
    for column, (name, algorithm) in zip(grid.T[1:], LOSSES.items(), strict=True):
        tracker = algorithm(configure(name, {} if name == "kcf" else STRONG).options, runner)
        [spectrum] = runner.run(tracker.response, [View(tracker.start(frame, box), frame, box)], cut)
        response = np.fft.fftshift(np.fft.irfft2(spectrum))[10:23, 10:23]
        column[0].imshow(response, interpolation="lanczos")
        column[0].set(title=f"{name}: peak {response.max():.2f}")
        uneven = anisotropic_part(response) / response.max()
        column[1].imshow(uneven, cmap="RdBu_r", vmin=-0.06, vmax=0.06, interpolation="lanczos")
        column[1].set(title=f"anisotropic part: {abs(uneven).max():.1%}")
    grid[0, 0].imshow(frame.patch(box.scaled(2), 220, round(220 * box.height / box.width))[..., ::-1])
    grid[0, 0].set(title="the target")
    for axes in grid.flat:
        axes.set_axis_off()
        axes.title.set_size(10)
    figure.savefig(Path(__file__).with_name("kcf-responses.png"))


if __name__ == "__main__":
    main()
