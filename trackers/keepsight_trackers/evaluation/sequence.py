"""One target's frames and ground truth, held to the same length."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from keepsight.errors import BadInputError
from keepsight.images import BgrConverter, Image, Pixels
from keepsight.sources import open_source
from keepsight.sources.folders import list_images, read_image
from keepsight.values import Box
from keepsight_trackers.evaluation.truth import Boxes, count_lines, read_truth


@dataclass(frozen=True)
class Sequence:
    """Nothing is read until it is asked for, so a faulty sequence raises `BadInputError` only then."""

    name: str
    """Unique among those found together, and fit to be a file's name."""
    group: str
    """The folder that holds the sequence, relative to the one that was searched. Empty at the top."""
    truth_file: Path
    footage: Path
    """A video file or a folder of images."""
    first_image: int | None = None
    """The number in the first annotated image's name, where a benchmark annotates only part of a folder."""

    @cached_property
    def truth(self) -> Boxes:
        """(frames, 4) boxes from origin 0, NaN where the target is absent."""
        return read_truth(self.truth_file)

    @cached_property
    def estimated_length(self) -> int:
        """About `len(truth)`, for planning. Quick, and never raises."""
        return count_lines(self.truth_file)

    @property
    def start(self) -> tuple[int, Box]:
        """The first frame that shows the target, and its box there."""
        [present] = np.nonzero(~np.isnan(self.truth[:, 0]))
        if not len(present):
            raise BadInputError(f"{self.truth_file} marks the target absent in every frame")
        return int(present[0]), Box.of(self.truth[present[0]])

    def frames(self) -> Iterator[Pixels]:
        """One BGR frame for each box of `truth`."""
        return map(BgrConverter(), map(read_image, self._images()) if self.footage.is_dir() else self._video_frames())

    def _images(self) -> list[Path]:
        images = list_images(self.footage)
        if not images:
            raise BadInputError(f"{self.truth_file} has no frames: put an img folder or exactly one video beside it")
        chosen = images
        if self.first_image is not None and len(images) != len(self.truth):
            numbers = range(self.first_image, self.first_image + len(self.truth))
            chosen = [path for path in images if path.stem.isdecimal() and int(path.stem) in numbers]
        if len(chosen) != len(self.truth):
            raise self._mismatch(len(images))
        return chosen

    def _video_frames(self) -> Iterator[Image]:
        # A container's own count of frames is often missing or wrong, so they are counted as they come.
        count = 0
        with open_source(self.footage, threaded=False) as source:
            for count, picture in enumerate(source.pictures, 1):
                if count <= len(self.truth):
                    yield picture.image
        if count != len(self.truth):
            raise self._mismatch(count)

    def _mismatch(self, frames: int) -> BadInputError:
        advice = "each frame needs one line, with NaN,NaN,NaN,NaN where the target is absent"
        if "data_seq" in self.footage.parts and self.first_image is None:
            advice = "put UAV123's configSeqs.m beside anno, since it says which frames are meant"
        counts = f"{self.truth_file} has {len(self.truth)} boxes but {self.footage} has {frames} frames"
        return BadInputError(f"{counts}; {advice}")
