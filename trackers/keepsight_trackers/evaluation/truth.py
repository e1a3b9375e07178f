"""Ground-truth files: one box or four-cornered polygon a line, counting pixels from 1."""

import codecs
import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import BadInputError

Boxes = NDArray[np.float64]
"""(frames, 4): x, y, width and height from origin 0, or NaN where there is no box."""

FILE_ORIGIN = np.array([1.0, 1.0, 0.0, 0.0])

_MISSING = {"", "na", "n/a", "#n/a", "none", "null"}
_COLUMNS = {
    "x": ("x", "x1", "xmin", "left"),
    "y": ("y", "y1", "ymin", "top"),
    "width": ("w", "width"),
    "height": ("h", "height"),
    "right": ("x2", "xmax", "right"),
    "bottom": ("y2", "ymax", "bottom"),
}
_MEANINGS = {name: meaning for meaning, names in _COLUMNS.items() for name in names}


def read_truth(path: Path) -> Boxes:
    """The file's boxes, blanked where a GOT-10k label beside it says that the target is absent."""
    lines = read_lines(path)
    rows = [(number, _cells(line)) for number, line in enumerate(lines, 1) if line.strip() or "\t" * 3 in line]
    while rows and not any(rows[-1][1]):
        rows.pop()
    start = next((index for index, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        raise BadInputError(f"{path} has no line of x, y, width and height")
    header = next((names for _, cells in reversed(rows[:start]) if (names := _header(cells))), None)
    rows = [(number, cells) for number, cells in rows[start:] if not _is_comment(cells)]
    if header and not header[0] and len(header) > len(rows[0][1]):  # numpy writes "# x y w h"
        header = header[1:]
    boxes = []
    for index, (number, cells) in enumerate(rows):
        try:
            boxes.append(_box(cells, header))
            if header and index:
                _check_order(header, rows[index - 1][1], cells)
        except ValueError as error:
            raise BadInputError(f"{path}, line {number}: {error}") from None
    _check_separators(path, rows, usual_mark="," if ";" in lines[rows[0][0] - 1] else ".")
    truth: Boxes = np.array(boxes) - FILE_ORIGIN
    truth[(truth[:, 2:] <= 0).any(1) | _absent(path, len(truth))] = np.nan
    return truth


def read_named_boxes(path: Path) -> Iterator[tuple[int, dict[str, str], list[float]]]:
    """From a table with a header: each line's number, its cells by column, and its box just as it is written."""
    header = None
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip(' "') for cell in line.split("\t")] if "\t" in line else _cells(line)
        if header is None:
            header = _header(cells)
        elif any(cells):
            try:
                yield number, (row := dict(zip(header, cells, strict=False))), _named_box(row)
            except ValueError as error:
                raise BadInputError(f"{path}, line {number}: {error}") from None
    if header is None:
        raise BadInputError(f"{path} has no line that names its columns, such as file,class,x,y,w,h")


def read_lines(path: Path) -> list[str]:
    """The lines of a text file. Only its numbers matter, so a title in another code page does no harm."""
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell and Excel save it
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise BadInputError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text.splitlines()


def count_lines(path: Path) -> int:
    """The lines that are not blank, or 0 if the file cannot be read: `read_truth` reports that with its sequence."""
    try:
        return sum(bool(line.strip()) for line in path.read_bytes().splitlines())
    except OSError:
        return 0


def _cells(line: str) -> list[str]:
    if ";" in line or ("," in line and not re.search(r"[^,\s]\t+[^,\s]", line)):
        cells = next(csv.reader([line], delimiter=";" if ";" in line else ",", skipinitialspace=True))
    else:
        cells = re.split(r"\s+(?![\s(])", line.strip())  # a unit in brackets stays with its name
    return [cell.strip().strip('"') for cell in cells]


def _numbers(cells: list[str]) -> list[float]:
    numbers = [_number(cell) for cell in cells]
    if not (all(map(math.isfinite, numbers)) or all(map(math.isnan, numbers))):
        raise ValueError(f"a box's numbers must be all finite, or all NaN for an absent target; got {numbers}")
    return numbers


def _number(cell: str) -> float:
    """A comma that is still inside a cell is a decimal comma."""
    try:
        return math.nan if cell.lower() in _MISSING else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError(f"{cell[:40]!r} is not a number") from None


def _is_comment(cells: list[str]) -> bool:
    """A spreadsheet's #REF! is not one."""
    return cells[0].partition(" ")[0] == "#"


def _is_data(cells: list[str]) -> bool:
    """Whether a line is mostly numbers, unlike a title. A first box with one slip in it must not pass for a title."""
    numbers = sum(bool(re.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)?|nan|#?n/?a", cell.lower())) for cell in cells)
    return not _is_comment(cells) and numbers > sum(map(bool, cells)) / 2


def _header(cells: list[str]) -> list[str] | None:
    """The meaning of each column, if this line names columns of a box."""
    names = [re.sub(r"\(.*\)|[^a-z\d]", "", cell.lower()) for cell in cells]
    names_a_box = len(_MEANINGS.keys() & names) > 1 and "x3" not in names  # a polygon's columns are read by place
    return [_MEANINGS.get(name, name) for name in names] if names_a_box else None


def _box(cells: list[str], header: list[str] | None) -> list[float]:
    if not any(cells):
        return [math.nan] * 4
    if header:
        return _named_box(dict(zip(header, cells, strict=False)))
    while len(cells) > 4 and not cells[-1]:
        cells = cells[:-1]
    if len(cells) not in (4, 8):
        raise ValueError(f"expected x, y, width and height, or a polygon's 8 numbers; got {len(cells)} values")
    numbers = _numbers(cells)
    return numbers if len(numbers) == 4 else _upright(np.reshape(numbers, (4, 2)))


def _named_box(row: dict[str, str]) -> list[float]:
    if {"state", "confidence"} <= row.keys():
        raise ValueError("these are a tracker's results, not ground truth")
    if {"x", "y", "width", "height"} <= row.keys():
        return _numbers([row[name] for name in ("x", "y", "width", "height")])
    if {"x", "y", "right", "bottom"} <= row.keys():
        x, y, right, bottom = _numbers([row[name] for name in ("x", "y", "right", "bottom")])
        return [x, y, right - x, bottom - y]
    raise ValueError(f"expected columns x, y, width and height, or x1, y1, x2 and y2; got {', '.join(row)}")


def _check_order(header: list[str], before: list[str], cells: list[str]) -> None:
    for name, last, this in zip(header, before, cells, strict=False):
        if name == "frame" and last.isdecimal() and this.isdecimal() and int(this) <= int(last):
            raise ValueError(f"frame {this} comes after frame {last}; give one line for each frame, in order")


def _check_separators(path: Path, rows: list[tuple[int, list[str]]], usual_mark: str) -> None:
    """A spreadsheet may write 1204 as 1,204 or 1.204. That is a fraction only if it has the file's decimal mark."""
    marked = [(number, cell) for number, cells in rows for cell in cells if re.fullmatch(r"[-+−]?\d+[.,]\d+", cell)]
    doubtful = [(number, cell) for number, cell in marked if re.fullmatch(r"[-+−]?[1-9]\d?[.,]\d{3}", cell)]
    decimal_marks = {cell.strip("-+−0123456789") for _, cell in set(marked) - set(doubtful)} or {usual_mark}
    for number, cell in doubtful:
        if cell[-4] not in decimal_marks:
            advice = "save the numbers without a thousands separator, and any fractions with a point"
            raise BadInputError(f"{path}, line {number}: {cell!r} could be {cell[:-4] + cell[-3:]}; {advice}")


def _upright(corners: NDArray[np.float64]) -> list[float]:
    """The box with a (4, 2) polygon's centre and area, and the shape of its bounds."""
    (x, y), bounds = corners.T, np.ptp(corners, axis=0)
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    size = bounds * math.sqrt(area / bounds.prod()) if area > 0 else np.zeros(2)
    return [*(corners.mean(0) - size / 2), *size]


def _absent(truth_file: Path, frames: int) -> NDArray[np.bool_]:
    """GOT-10k keeps a box on frames where the target is hidden, and marks them in files of their own."""
    absent = np.zeros(frames, bool)
    for name, mark in (("absence.label", "1"), ("cover.label", "0")):
        if (path := truth_file.with_name(name)).is_file():
            labels = " ".join(read_lines(path)).split()
            if len(labels) != frames:
                raise BadInputError(f"{path} has {len(labels)} labels for {frames} boxes")
            absent |= np.array(labels) == mark
    return absent
