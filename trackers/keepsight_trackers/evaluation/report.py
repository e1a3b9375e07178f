"""What an evaluation leaves behind: each run's files, tables of scores, and plots."""

import csv
import threading
from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from keepsight.cli.terminal import print_table, printable
from keepsight.errors import BadInputError
from keepsight_trackers.evaluation.metrics import Scores, average, score
from keepsight_trackers.evaluation.parallel import Job
from keepsight_trackers.evaluation.runs import Run, result_files

_FIGURES = [name for name in Scores._fields if not name.endswith("_curve")]
_ACCURACY = {
    "AUC": "auc",
    "precision": "precision",
    "overlap": "overlap",
    "SR50": "success_50",
    "SR75": "success_75",
    "wrong": "wrong",
    "doubt": "doubt",
}


class _Mean(NamedTuple):
    """A tracker's scores over one part of the jobs."""

    tracker: str
    part: str
    sequences: str
    scores: Scores


class Report:
    """Collects the outcomes of `jobs` in a folder. Raises `BadInputError` if that could harm their ground truth."""

    def __init__(self, folder: Path, jobs: list[Job]) -> None:
        self.scores: dict[Job, Scores] = {}
        self.frames = 0
        self._folder = folder
        self._jobs = jobs
        self._compares = len({job.config.name for job in jobs}) > 1
        truths = {job.sequence.truth_file for job in jobs}
        annotated = {path.parent.resolve() for path in truths} | {path.resolve().parent for path in truths}
        for place in {folder, *map(self._folder_of, jobs)}:
            if place.resolve() in annotated:
                raise BadInputError(f"{place} holds ground truth that results could replace; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        # matplotlib is slow to load, so it loads while the trackers run.
        threading.Thread(target=import_module, args=[f"{__package__}.plots"]).start()

    def add(self, job: Job, outcome: Run | Exception) -> None:
        """Save and score a run at once. A failed one removes its older files, which would pass for its own."""
        if isinstance(outcome, Run):
            outcome.save(self._folder_of(job), job.sequence.name)
            self.scores[job] = score(outcome, job.sequence.truth)
            self.frames += len(outcome.boxes)
        else:
            for path in result_files(self._folder_of(job), job.sequence.name):
                path.unlink(missing_ok=True)

    def publish(self) -> None:
        """Print the tables, and write scores.csv and the plots."""
        self._write_csv()
        if clean := [job for job in self._jobs if not job.corruption and job in self.scores]:
            self._publish_clean(clean)
        if any(job.corruption for job in self.scores):
            self._publish_corrupted()

    def _publish_clean(self, done: list[Job]) -> None:
        from keepsight_trackers.evaluation import plots

        rows = [_row(self.scores[job], job.config.name, job.sequence.name) for job in done]
        print_table(["tracker", "sequence", *_ACCURACY], rows)
        jobs = [job for job in self._jobs if not job.corruption]
        groups = self._means(jobs, lambda job: job.sequence.group or ".")
        wholes = self._means(jobs, lambda job: "all")
        self._print_means("group", groups + wholes if len(groups) > len(wholes) else wholes)
        means = {mean.tracker: mean.scores for mean in wholes}
        print()
        print_table(
            ["tracker", "AUC", "peak sensitivity", "normalised"],
            [(name, each.auc, each.sensitivity, each.normalised_sensitivity) for name, each in means.items()],
        )
        plots.success(means).savefig(self._folder / "success.png")
        plots.precision(means).savefig(self._folder / "precision.png")
        by_tracker = {name: [self.scores[job] for job in done if job.config.name == name] for name in means}
        plots.sensitivity(by_tracker).savefig(self._folder / "sensitivity.png")

    def _publish_corrupted(self) -> None:
        from keepsight_trackers.evaluation import plots

        means = self._means(self._jobs, _percent)
        self._print_means("corrupted %", means)
        curves: dict[str, dict[float, Scores]] = defaultdict(dict)
        for mean in means:
            curves[mean.tracker][float(mean.part)] = mean.scores
        plots.corruption(curves).savefig(self._folder / "corruption.png")

    def _means(self, jobs: list[Job], part_of: Callable[[Job], str]) -> list[_Mean]:
        parts = defaultdict(list)
        for job in jobs:
            parts[job.config.name, part_of(job)].append(job)
        return [
            _Mean(tracker, part, f"{len(scores)}/{len(members)}", average(scores))
            for (tracker, part), members in parts.items()
            if (scores := [self.scores[job] for job in members if job in self.scores])
        ]

    def _print_means(self, part: str, means: list[_Mean]) -> None:
        print()
        rows = [_row(mean.scores, mean.tracker, mean.part, mean.sequences) for mean in means]
        print_table(["tracker", part, "sequences", *_ACCURACY], rows)

    def _write_csv(self) -> None:
        with (self._folder / "scores.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["tracker", "corrupt_percent", "group", "sequence", *_FIGURES])
            for job in filter(self.scores.__contains__, self._jobs):
                names = job.config.name, _percent(job), _as_text(job.sequence.group), _as_text(job.sequence.name)
                writer.writerow([*names, *(f"{getattr(self.scores[job], name):.6g}" for name in _FIGURES)])

    def _folder_of(self, job: Job) -> Path:
        folder = self._folder / job.config.name if self._compares else self._folder
        return folder / f"corrupt-{_percent(job)}" if job.corruption else folder


def _row(scores: Scores, *labels: str) -> list[str | float]:
    return [*labels, *(getattr(scores, name) for name in _ACCURACY.values())]


def _percent(job: Job) -> str:
    return f"{job.corruption.percent if job.corruption else 0:.12g}"


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return printable(f"'{name}" if name.startswith(("=", "+", "-", "@")) else name)
