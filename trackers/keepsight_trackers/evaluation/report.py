"""What an evaluation leaves behind: each run's files, tables of scores, and plots."""

import csv
from collections import defaultdict
from pathlib import Path

from keepsight.cli.terminal import print_table, printable
from keepsight.errors import BadInputError
from keepsight_trackers.evaluation.metrics import Scores, average, score
from keepsight_trackers.evaluation.parallel import Job
from keepsight_trackers.evaluation.runs import Run, result_files

_FIGURES = [name for name in Scores._fields if not name.endswith("_curve")]
_ACCURACY = ["AUC", "precision", "overlap", "SR50", "SR75", "wrong", "doubt"]


class Report:
    """Collects the outcomes of `jobs` in a folder. Raises `BadInputError` if that could harm their ground truth."""

    def __init__(self, folder: Path, jobs: list[Job]) -> None:
        self.scores: dict[Job, Scores] = {}
        self.frames = 0
        self._folder = folder
        self._jobs = jobs
        self._trackers = list(dict.fromkeys(job.config.name for job in jobs))
        truths = {job.sequence.truth_file for job in jobs}
        annotated = {path.parent.resolve() for path in truths} | {path.resolve().parent for path in truths}
        for place in {folder, *map(self._folder_of, jobs)}:
            if place.resolve() in annotated:
                raise BadInputError(f"{place} holds ground truth that results could replace; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)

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
        from keepsight_trackers.evaluation import plots  # matplotlib is slow to load

        done = [job for job in self._jobs if job in self.scores]
        clean = {name: each for name in self._trackers if (each := self._scores_of(done, name, 0))}
        self._write_csv(done)
        if clean:
            self._print_accuracy()
            print()
            means = {name: average(scores) for name, scores in clean.items()}
            rows = [(name, each.sensitivity, f"{each.normalised_sensitivity:.4f}") for name, each in means.items()]
            print_table(["tracker", "peak sensitivity", "normalised"], rows)
            plots.success(means).savefig(self._folder / "success.png")
            plots.precision(means).savefig(self._folder / "precision.png")
            plots.sensitivity(clean).savefig(self._folder / "sensitivity.png")
        if any(job.corruption for job in done):
            curves: dict[str, dict[float, Scores]] = defaultdict(dict)
            table = []
            for name, percent in dict.fromkeys((job.config.name, _percent(job)) for job in done):
                scores = self._scores_of(done, name, percent)
                curves[name][percent] = average(scores)
                table.append((name, f"{percent:g}%", str(len(scores)), *curves[name][percent][: len(_ACCURACY)]))
            print()
            print_table(["tracker", "corrupted", "sequences", *_ACCURACY], table)
            plots.corruption(curves).savefig(self._folder / "corruption.png")

    def _folder_of(self, job: Job) -> Path:
        folder = self._folder / job.config.name if len(self._trackers) > 1 else self._folder
        return folder / f"corrupt-{_percent(job):g}" if job.corruption else folder

    def _scores_of(self, done: list[Job], tracker: str, percent: float) -> list[Scores]:
        return [self.scores[job] for job in done if job.config.name == tracker and _percent(job) == percent]

    def _print_accuracy(self) -> None:
        clean = [job for job in self._jobs if not job.corruption]
        rows = [
            (job.config.name, job.sequence.name, *self.scores[job][: len(_ACCURACY)])
            for job in clean
            if job in self.scores
        ]
        print_table(["tracker", "sequence", *_ACCURACY], rows)
        groups = defaultdict(list)
        for job in clean:
            groups[job.sequence.group or ".", job.config.name].append(job)
        parts = list(groups.items()) if len(groups) > len(self._trackers) else []
        wholes = [(("all", name), [job for job in clean if job.config.name == name]) for name in self._trackers]
        means = []
        for (group, name), jobs in sorted(parts, key=lambda part: part[0][0]) + wholes:
            if scores := [self.scores[job] for job in jobs if job in self.scores]:
                means.append((name, group, f"{len(scores)}/{len(jobs)}", *average(scores)[: len(_ACCURACY)]))
        print()
        print_table(["tracker", "group", "sequences", *_ACCURACY], means)

    def _write_csv(self, done: list[Job]) -> None:
        with (self._folder / "scores.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["tracker", "corrupt_percent", "group", "sequence", *_FIGURES])
            for job in done:
                names = job.config.name, f"{_percent(job):g}", _as_text(job.sequence.group), _as_text(job.sequence.name)
                writer.writerow([*names, *(f"{value:.6g}" for value in self.scores[job][: len(_FIGURES)])])


def _percent(job: Job) -> float:
    return job.corruption.percent if job.corruption else 0


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return printable(f"'{name}" if name.startswith(("=", "+", "-", "@")) else name)
