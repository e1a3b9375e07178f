"""The camera's side of the MAVLink command and camera protocols."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

from pymavlink.dialects.v20 import common

from keepsight.client import Session
from keepsight.following import Step, follow
from keepsight.mavlink import messages
from keepsight.mavlink.link import Link
from keepsight.mavlink.messages import CAMERA_ID_PARAMETER, Command
from keepsight.mavlink.target import CameraTarget
from keepsight.mavlink.tracking import TrackingCommands
from keepsight.sources import Picture
from keepsight.values import Box, Point

log = logging.getLogger(__name__)

POLL_S = 0.005
RETRY_S = 1.0
MIN_INTERVAL_S = 0.02
STATUS_INTERVAL_S = 0.1
IDLE_NOTICE_S = 1.0
"""Unless the status was asked for, it stops this long after tracking does. One message might be lost."""

_STATUS = common.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
_OLDER_REQUESTS = {
    common.MAV_CMD_REQUEST_CAMERA_INFORMATION: common.MAVLINK_MSG_ID_CAMERA_INFORMATION,
    common.MAV_CMD_REQUEST_CAMERA_SETTINGS: common.MAVLINK_MSG_ID_CAMERA_SETTINGS,
}


@dataclass
class _Stream:
    """A message that can be asked for, once or at an interval. An infinite interval is off."""

    make: Callable[[], Any]
    default_s: float = math.inf
    asked_s: float | None = None
    sent_at: float = -math.inf

    @property
    def interval_s(self) -> float:
        return self.asked_s or self.default_s


def follow_as_camera(
    link: Link, session: Session, pictures: Iterator[Picture], selections: Sequence[Box | Point], delay_s: float
) -> Generator[Step, None, None]:
    """As `follow`, while a ground station on the link starts, stops and watches a target."""
    target = CameraTarget(session, delay_s)
    with _Camera(link, target), closing(follow(session, target.timing(pictures), selections)) as steps:
        for step in steps:
            if step.size:
                target.observe(step.targets, step.size)
            yield step


class _Camera:
    """Talks on a thread that never waits for the server or the source, so that nothing delays a heartbeat."""

    def __init__(self, link: Link, target: CameraTarget) -> None:
        self._link = link
        self._target = target
        self._started_at = time.monotonic()
        self._tracked_at = -math.inf
        self._streams: dict[float, _Stream] = {
            common.MAVLINK_MSG_ID_HEARTBEAT: _Stream(messages.heartbeat, 1.0),
            common.MAVLINK_MSG_ID_CAMERA_INFORMATION: _Stream(
                lambda: messages.camera_information(self._time_ms(), target.tracker, target.size)
            ),
            common.MAVLINK_MSG_ID_CAMERA_SETTINGS: _Stream(lambda: messages.camera_settings(self._time_ms())),
            _STATUS: _Stream(target.status, STATUS_INTERVAL_S),
        }
        self._tracking = TrackingCommands(target)
        self._stopping = threading.Event()
        self._talker = threading.Thread(target=self._talk, name="keepsight-mavlink", daemon=True)

    def __enter__(self) -> Self:
        self._talker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._tracking.close()
        self._talker.join(RETRY_S)

    def _talk(self) -> None:
        down = False
        while not self._stopping.is_set():
            self._send_due()
            try:
                received = self._link.receive()
            except OSError as error:
                if not down:
                    log.warning("the MAVLink link is down, and is being retried: %s", error)
                down = not self._stopping.wait(RETRY_S)
                continue
            if received is None:
                self._stopping.wait(POLL_S)  # not every transport has something to wait on
                continue
            down = False
            for command in filter(None, map(Command.read, received)):
                self._take(command)
        if self._target.exists:  # or the ground station would go on showing the last box
            self._link.send(messages.idle_status())

    def _send_due(self) -> None:
        while not self._tracking.results.empty():
            self._acknowledge(*self._tracking.results.get())
        now = time.monotonic()
        if self._target.size is None:  # a ground station asks about a camera once, as soon as it hears of it
            return
        if self._target.exists:
            self._tracked_at = now
        for message_id, stream in self._streams.items():
            quiet = message_id == _STATUS and stream.asked_s is None and now - self._tracked_at > IDLE_NOTICE_S
            if not quiet and stream.interval_s < math.inf and now >= (due := stream.sent_at + stream.interval_s):
                stream.sent_at = due if now - due < stream.interval_s else now
                self._link.send(stream.make())

    def _take(self, command: Command) -> None:
        (system, component), number = command.receiver, command.number
        if system not in (0, self._link.system) or component not in (0, self._link.component):
            return
        match command.id:
            case tracking if tracking in CAMERA_ID_PARAMETER:
                self._track(command)
            case older if older in _OLDER_REQUESTS:
                self._answer(command, _OLDER_REQUESTS[older])
            case common.MAV_CMD_REQUEST_MESSAGE if number(0) == common.MAVLINK_MSG_ID_MESSAGE_INTERVAL:
                self._tell_interval(command, number(1))
            case common.MAV_CMD_REQUEST_MESSAGE:
                self._answer(command, number(0))
            case common.MAV_CMD_GET_MESSAGE_INTERVAL:
                self._tell_interval(command, number(0))
            case common.MAV_CMD_SET_MESSAGE_INTERVAL:
                self._set_interval(command, number(0), number(1))
            case _:
                self._decline(command, common.MAV_RESULT_UNSUPPORTED)

    def _answer(self, command: Command, message_id: float) -> None:
        if message_id not in self._streams:
            return self._decline(command, common.MAV_RESULT_DENIED)
        self._acknowledge(command, common.MAV_RESULT_ACCEPTED)
        return self._link.send(self._streams[message_id].make())

    def _tell_interval(self, command: Command, message_id: float) -> None:
        stream = self._streams.get(message_id)
        if not 0 <= message_id < 1 << 16 or not (stream or command.receiver[1]):
            return self._decline(command, common.MAV_RESULT_DENIED)
        interval_us = 0 if stream is None else -1 if stream.interval_s == math.inf else round(stream.interval_s * 1e6)
        self._acknowledge(command, common.MAV_RESULT_ACCEPTED)
        return self._link.send(common.MAVLink_message_interval_message(int(message_id), interval_us))

    def _set_interval(self, command: Command, message_id: float, interval_us: float) -> None:
        stream = self._streams.get(message_id)
        # Without its heartbeat, the camera would vanish from every other ground station too.
        fixed = message_id == common.MAVLINK_MSG_ID_HEARTBEAT
        if stream is None or fixed or not (interval_us == -1 or 0 <= interval_us < 1 << 31):
            return self._decline(command, common.MAV_RESULT_DENIED)
        stream.asked_s = {-1.0: math.inf, 0.0: None}.get(interval_us, max(interval_us / 1e6, MIN_INTERVAL_S))
        return self._acknowledge(command, common.MAV_RESULT_ACCEPTED)

    def _track(self, command: Command) -> None:
        if command.number(CAMERA_ID_PARAMETER[command.id]) in (0, self._link.component):
            self._tracking.submit(command)
        else:
            self._decline(command, common.MAV_RESULT_DENIED)

    def _acknowledge(self, command: Command, result: int) -> None:
        self._link.send(messages.acknowledgement(command, result))

    def _decline(self, command: Command, result: int) -> None:
        """A command to all components is most likely another's, whose answer ours must not pre-empt."""
        if command.receiver[1]:
            self._acknowledge(command, result)

    def _time_ms(self) -> int:
        return round((time.monotonic() - self._started_at) * 1000) % (1 << 32)
