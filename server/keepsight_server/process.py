"""Set-up that the front and the workers share."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal

from keepsight.allocator import keep_freed_memory

LogFormat = Literal["text", "json"]


def configure_process(log_level: int, log_format: LogFormat = "text") -> None:
    """Log to standard error, and reuse the memory of past frames.

    A line about one session names it with `extra={"session": id}`.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if log_format == "json" else _TextLines("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("keepsight_server").setLevel(log_level)
    keep_freed_memory()


class _TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        line = super().formatMessage(record)
        if hasattr(record, "session"):
            line += f" session={record.session}"
        # A client's words may be quoted, and must not forge a line or steer a terminal.
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": record.getMessage(),
        }
        if hasattr(record, "session"):
            line["session"] = str(record.session)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
