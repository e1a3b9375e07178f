"""The table that `keepsight track` writes: a row for each target in each frame."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

from keepsight.errors import BadInputError
from keepsight.values import Observation

ROW_FORMATS = (".csv", ".jsonl")
COLUMNS = ("frame", "target", "x", "y", "width", "height", "state", "confidence", "velocity_x", "velocity_y", "time_us")


class RowWriter:
    """Writes to a file, or to standard output. The file is not touched until there is a frame for it."""

    def __init__(self, path: Path | None) -> None:
        if path:
            if path.suffix.lower() not in ROW_FORMATS:
                raise BadInputError(f"--out must end in {' or '.join(ROW_FORMATS)}; got {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._as_json = path is not None and path.suffix.lower() == ".jsonl"
        self._file: TextIO | None = None
        self._stdout = sys.stdout

    def write(self, frame: int, time_us: int, targets: Mapping[int, Observation]) -> None:
        """One frame's rows, flushed so that another program can follow them."""
        lines = []
        if self._file is None:
            self._file = self._path.open("w", encoding="utf-8") if self._path else self._stdout
            lines = [] if self._as_json else [",".join(COLUMNS)]
        for target, seen in targets.items():
            values = frame, target, *seen.box, seen.state.value, seen.confidence, *seen.velocity, time_us
            row = [round(value, 4) if isinstance(value, float) else value for value in values]
            lines.append(json.dumps(dict(zip(COLUMNS, row, strict=True))) if self._as_json else ",".join(map(str, row)))
        self._file.write("".join(f"{line}\n" for line in lines))
        self._file.flush()

    def close(self) -> None:
        """Close the file, if one was opened."""
        if self._file and self._path:
            self._file.close()
