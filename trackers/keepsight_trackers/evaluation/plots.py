"""Plots of scores. Each takes its scores by tracker's name, and gives a figure to save."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keepsight_trackers.evaluation.metrics import DISTANCES, OVERLAPS, Scores


def success(scores: Mapping[str, Scores]) -> Figure:
    """The share of frames above each overlap, with AUC in the legend."""
    figure, [axes] = _figure("Success", [("Overlap threshold", "Success rate")])
    for name in sorted(scores, key=lambda name: -scores[name].auc):
        label = f"{name} [{scores[name].auc:.3f}]"
        axes.plot(OVERLAPS, scores[name].success_curve, _style(scores, name), label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return _with_legend(figure, "AUC")


def precision(scores: Mapping[str, Scores]) -> Figure:
    """The share of frames within each distance, with that at 20 pixels in the legend."""
    figure, [axes] = _figure("Precision", [("Centre error threshold, in pixels", "Precision")])
    for name in sorted(scores, key=lambda name: -scores[name].precision):
        label = f"{name} [{scores[name].precision:.3f}]"
        axes.plot(DISTANCES, scores[name].precision_curve, _style(scores, name), label=label)
    axes.set(xlim=(0, DISTANCES[-1]), ylim=(0, 1.02))
    return _with_legend(figure, "At 20 pixels")


def sensitivity(scores: Mapping[str, Sequence[Scores]]) -> Figure:
    """A dot for each sequence. Accuracy stands beside it, since a tracker lost on plain background is steady too."""
    labels = [("Sensitivity of the raw peaks", "AUC"), ("Sensitivity of the normalised peaks", "AUC")]
    figure, [raw, normalised] = _figure("Peak sensitivity by sequence (lower is steadier)", labels)
    for name, sequences in scores.items():
        aucs = [each.auc for each in sequences]
        raw.scatter([each.sensitivity for each in sequences], aucs, 18, alpha=0.75, label=name)
        normalised.scatter([each.normalised_sensitivity for each in sequences], aucs, 18, alpha=0.75)
    for axes in raw, normalised:
        axes.set(xlim=(0, None), ylim=(0, 1.02))
    return _with_legend(figure)


def corruption(scores: Mapping[str, Mapping[float, Scores]]) -> Figure:
    """Accuracy against the percentage of pixels corrupted."""
    share = "Corrupted pixels, in percent"
    figure, [left, right] = _figure("Corrupted pixels", [(share, "Precision at 20 pixels"), (share, "AUC")])
    for name, curve in scores.items():
        style = f"{_style(scores, name)}o"
        left.plot(list(curve), [each.precision for each in curve.values()], style, label=name)
        right.plot(list(curve), [each.auc for each in curve.values()], style)
    for axes in left, right:
        axes.set(xticks=sorted({percent for curve in scores.values() for percent in curve}), ylim=(0, 1.02))
    return _with_legend(figure)


def _figure(title: str, labels: list[tuple[str, str]]) -> tuple[Figure, list[Axes]]:
    figure = Figure((1.5 + 4.5 * len(labels), 4.5), dpi=120)
    figure.suptitle(title, y=0.96)
    figure.subplots_adjust(0.12 / len(labels), 0.12, 0.97, 0.89)
    for index, (x, y) in enumerate(labels, 1):
        axes = figure.add_subplot(1, len(labels), index, xlabel=x, ylabel=y)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def _style(scores: Mapping[str, object], name: str) -> str:
    """The same colour in every plot, dashed once the ten colours are used up."""
    index = list(scores).index(name)
    return f"C{index % 10}{'-' if index < 10 else '--'}"


def _with_legend(figure: Figure, title: str | None = None) -> Figure:
    for text in figure.axes[0].legend(title=title, fontsize="small").get_texts():
        text.set_parse_math(False)
    return figure
