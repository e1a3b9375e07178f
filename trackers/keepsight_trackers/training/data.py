"""Reading subjects from stills with a table of boxes, or from annotated sequences."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from keepsight.errors import BadInputError
from keepsight.values import Box
from keepsight_trackers.evaluation import Sequence, find_sequences
from keepsight_trackers.evaluation.truth import read_named_boxes
from keepsight_trackers.frame import MIN_TARGET_SIDE, Frame
from keepsight_trackers.training.subjects import Picture, Sighting, Subject

FILE_COLUMNS, KIND_COLUMNS = ("file", "filename", "image"), ("class", "label", "category")
EVERY, MOST_SIGHTINGS = 5, 100
"""Of a sequence's frames, one in so many is kept, or fewer if there would be more than that."""
SURROUNDINGS, MOST_SIDE = 6, 640
"""What is kept of a large picture: a square of so many target sizes, at no more pixels than that."""


def read_subjects(folder: Path) -> list[Subject]:
    """Raises `BadInputError`."""
    table = next(folder.glob("[Bb][Oo][Xx][Ee][Ss].[CcTt][SsXx][VvTt]"), None)
    subjects = _in_stills(table) if table else map(_in_sequence, find_sequences(folder))
    if usable := [subject for subject in subjects if subject.sightings]:
        return usable
    raise BadInputError(f"{folder} has no box with sides of {MIN_TARGET_SIDE} pixels or more: are they in pixels?")


def _in_stills(table: Path) -> Iterator[Subject]:
    rows = defaultdict(list)
    for line, row, numbers in read_named_boxes(table):
        file, kind = (next((row[key] for key in keys if key in row), "") for keys in (FILE_COLUMNS, KIND_COLUMNS))
        if min(numbers[2:]) >= MIN_TARGET_SIDE:
            rows[file].append((line, kind.casefold(), numbers))
    archive = table.with_name("images.zip")
    places: list[Path | zipfile.Path] = [
        table.parent,
        table.with_name("images"),
        *([zipfile.Path(archive)] if zipfile.is_zipfile(archive) else []),
    ]
    for file, boxes in rows.items():
        line = boxes[0][0]
        try:
            found = next((place / file for place in places if (place / file).is_file()), None)
            if found is None:
                raise BadInputError(f"there is no file {file!r} beside the table, in images or in images.zip")
            picture = Picture(found.read_bytes())
            frame = Frame(picture.decode())
            for line, kind, numbers in boxes:  # noqa: B007  an error names the line
                frame.check(box := Box.of(numbers))
                small = max(frame.width, frame.height) <= MOST_SIDE
                yield Subject(kind, [Sighting(picture, box) if small else _cut(frame, box)])
        except (BadInputError, zipfile.BadZipFile) as error:
            raise BadInputError(f"{table}, line {line}: {error}") from None


def _in_sequence(sequence: Sequence) -> Subject:
    [usable] = np.nonzero(sequence.truth[:, 2:].min(1) >= MIN_TARGET_SIDE)
    kept = set(usable[:: max(EVERY, -(-len(usable) // MOST_SIGHTINGS))])
    frames = enumerate(sequence.frames())
    return Subject(sequence.group, [_cut(Frame(image), Box.of(sequence.truth[i])) for i, image in frames if i in kept])


def _cut(frame: Frame, box: Box) -> Sighting:
    span = min(SURROUNDINGS * max(box.width, box.height), max(frame.width, frame.height))
    side, region = min(round(span), MOST_SIDE), Box.from_center(*box.center, span, span)
    _, encoded = cv2.imencode(".jpg", frame.patch(region, side, side))
    return Sighting(Picture(encoded.tobytes()), Box(*(side / span * each for each in box.moved(-region.x, -region.y))))
