"""The one-pass measures of OTB (Wu, Lim and Yang) and GOT-10k, honesty, and the peak sensitivity of Sui et al."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight_trackers.evaluation.runs import Run
from keepsight_trackers.evaluation.truth import FILE_ORIGIN, Boxes
from keepsight_trackers.overlap import overlap

Values = NDArray[np.float64]

OVERLAPS = np.linspace(0, 1, 21)
DISTANCES = np.arange(51)


class Scores(NamedTuple):
    """Accuracy is taken over the frames that show the target."""

    auc: float
    """The mean of `success_curve`."""
    precision: float
    """The share of frames whose centre is within 20 pixels."""
    overlap: float
    """The mean IoU."""
    success_50: float
    success_75: float
    wrong: float
    """The share of all frames claimed as tracked while the target is absent or IoU is under 0.1."""
    doubt: float
    """The share of frames with an IoU of 0.5 or more that are not claimed as tracked."""
    sensitivity: float
    """Σ (p − mean p)² over the peaks p."""
    normalised_sensitivity: float
    """The same for p / ‖p‖."""
    success_curve: Values
    """The share of frames with an IoU above each of `OVERLAPS`."""
    precision_curve: Values
    """The share of frames whose centre is within each of `DISTANCES`."""


def score(run: Run, truth: Boxes) -> Scores:
    """One sequence's scores."""
    # The very numbers that the files hold, so that any scorer of those files breaks ties the same way.
    boxes, truth = run.saved_boxes, truth + FILE_ORIGIN
    present = ~np.isnan(truth[:, 0])
    iou = overlap(boxes, truth)
    distance = np.hypot(*((boxes[:, :2] + boxes[:, 2:] / 2) - (truth[:, :2] + truth[:, 2:] / 2)).T)
    success = (iou[present, None] > OVERLAPS).mean(0)
    precision = (distance[present, None] <= DISTANCES).mean(0)
    sensitivity = float(run.peaks.var() * len(run.peaks)) if len(run.peaks) else 0.0
    return Scores(
        auc=float(success.mean()),
        precision=float(precision[20]),
        overlap=float(iou[present].mean()),
        success_50=float(success[10]),
        success_75=float(success[15]),
        wrong=float((run.claimed & (iou < 0.1)).mean()),
        doubt=float((~run.claimed & (iou >= 0.5)).sum() / max((iou >= 0.5).sum(), 1)),
        sensitivity=sensitivity,
        normalised_sensitivity=sensitivity / (float(run.peaks @ run.peaks) or 1.0),
        success_curve=success,
        precision_curve=precision,
    )


def average(scores: Iterable[Scores]) -> Scores:
    """The mean of each score over sequences, which weigh the same whatever their length."""
    return Scores._make(np.mean(values, axis=0) for values in zip(*scores, strict=True))
