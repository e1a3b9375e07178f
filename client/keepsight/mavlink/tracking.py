"""The track-point, track-rectangle and stop commands, which wait for the server on a thread of their own."""

import logging
import threading
import time
from dataclasses import dataclass
from queue import SimpleQueue

from pymavlink.dialects.v20 import common

from keepsight.errors import BadInputError, KeepsightError
from keepsight.mavlink.messages import Command, read_selection
from keepsight.mavlink.target import CameraTarget
from keepsight.records import Past
from keepsight.values import Size

log = logging.getLogger(__name__)

REPEAT_S = 10.0
"""How long a command's result is remembered, for a sender who missed the acknowledgement."""
MAX_WAITING = 4


@dataclass
class _Job:
    command: Command
    frame: Past
    size: Size
    received_at: float
    result: int | None = None

    def is_repeated_by(self, command: Command) -> bool:
        recent = time.monotonic() - self.received_at < REPEAT_S
        return command.same_as(self.command) and (self.result is None or (command.repeated and recent))


class TrackingCommands:
    """Carries commands out in order, and puts each with its MAV_RESULT in `results`."""

    def __init__(self, target: CameraTarget) -> None:
        self.results: SimpleQueue[tuple[Command, int]] = SimpleQueue()
        self._target = target
        self._last: _Job | None = None
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        threading.Thread(target=self._work, name="keepsight-mavlink-commands", daemon=True).start()

    def submit(self, command: Command) -> None:
        """Take a command as it arrives. A repeat starts nothing, since by now its coordinates show something else."""
        if self._last and self._last.is_repeated_by(command):
            if self._last.result is not None:
                self.results.put((command, self._last.result))
        elif self._target.size is None or self._jobs.qsize() >= MAX_WAITING:
            self.results.put((command, common.MAV_RESULT_TEMPORARILY_REJECTED))
        else:
            self._last = _Job(command, self._target.operators_frame(), self._target.size, time.monotonic())
            self._jobs.put(self._last)

    def close(self) -> None:
        """Let the thread end."""
        self._jobs.put(None)

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            job.result = result = self._carry_out(job)
            self.results.put((job.command, result))

    def _carry_out(self, job: _Job) -> int:
        try:
            if job.command.id == common.MAV_CMD_CAMERA_STOP_TRACKING:
                self._target.stop()
            else:
                self._target.select(job.frame, read_selection(job.command, job.size))
        except KeepsightError as error:
            log.warning("a MAVLink command was refused: %s", error)
            return int(common.MAV_RESULT_DENIED if isinstance(error, BadInputError) else common.MAV_RESULT_FAILED)
        return int(common.MAV_RESULT_ACCEPTED)
