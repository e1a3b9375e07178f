"""What the SDK remembers of a session's answers, so that it can start the targets again on a server that lost them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from keepsight.backlog import fits, from_last_key
from keepsight.v1 import tracking_pb2 as pb

MAX_BYTES = 512 << 20
"""For the frames in which unseen targets were last seen. Past it, those unseen for longest cannot be restarted."""
_serials = itertools.count()


@dataclass(eq=False)
class _Moment:
    """A frame that was sent. For video, `packets` lead up to it from a key frame, or are none if too many would."""

    frame: pb.Frame
    packets: list[bytes]
    serial: int = field(default_factory=_serials.__next__)

    @cached_property
    def nbytes(self) -> int:
        return self.frame.ByteSize() + sum(map(len, self.packets))


class Recall:
    """Each target's latest observation, and the frame and box in which it was last TRACKING."""

    def __init__(self) -> None:
        self.latest: dict[int, pb.Observation] = {}
        self.last_target_id = 0
        self._good: dict[int, tuple[_Moment, pb.Box]] = {}
        self._newest: _Moment | None = None
        self._packets: list[bytes] = []

    def note(self, request: pb.TrackRequest, response: pb.TrackResponse | None) -> None:
        """Take in a request and its response, or None if it was dropped. They must come in order."""
        frame = frame_of(request)
        if frame.HasField("video"):
            self._packets = self._leading_to(request)
        if response is None:
            return
        match response.WhichOneof("outcome"):
            case "result":
                if not response.result.no_picture:
                    self._newest = _Moment(frame, self._packets)
                self._see_all(response.result.targets)
            case "started" if not response.started.caught_up:
                moment = _Moment(frame, self._packets)
                self._newest = self._newest or moment
                self._see(response.started.targets, moment)
            case "started":
                self._see(response.started.caught_up, self._newest)
            case "described":
                self._see_all(response.described.targets)
            case "removed":
                self.forget([response.removed.target_id])

    def forget(self, targets: Iterable[int]) -> None:
        """These targets are gone."""
        for target in targets:
            self.latest.pop(target, None)
            self._good.pop(target, None)

    def restarts(self) -> list[pb.TrackRequest]:
        """Requests that start the targets again under their ids, one for each frame, oldest first."""
        selections = defaultdict(list)
        for target, (moment, box) in self._good.items():
            selections[moment].append(pb.Selection(target_id=target, box=box))
        requests = []
        for moment in sorted(selections, key=lambda moment: moment.serial):
            start = pb.StartTargets(frame=moment.frame, selections=selections[moment], restart=True)
            if moment.packets:
                start.frame.video.packets[:] = moment.packets
            requests.append(pb.TrackRequest(start=start))
        return requests

    def primed(self, request: pb.TrackRequest) -> pb.TrackRequest:
        """A copy of the next request with video, for a new decoder: its packets go back to the last key frame."""
        primed = pb.TrackRequest()
        primed.CopyFrom(request)
        frame_of(primed).video.packets[:] = self._leading_to(request)
        return primed

    def _leading_to(self, request: pb.TrackRequest) -> list[bytes]:
        video = frame_of(request).video
        newer = list(video.packets)
        # A packet may be both tracked and started on. A still scene also repeats packets, but never twice running.
        if len(newer) == 1 and newer[0] in (self._packets if request.HasField("start") else self._packets[-1:]):
            return self._packets
        packets = from_last_key(video.codec, self._packets, newer)
        if packets is None:
            packets = self._packets + newer if self._packets and newer else []
        return packets if fits(packets) else []

    def _see_all(self, observations: Iterable[pb.Observation]) -> None:
        """Those that are missing were removed in the console."""
        self.forget(self.latest.keys() - {seen.target_id for seen in observations})
        self._see(observations, self._newest)

    def _see(self, observations: Iterable[pb.Observation], moment: _Moment | None) -> None:
        usable = moment if moment and (moment.packets or not moment.frame.HasField("video")) else None
        for seen in observations:
            target = seen.target_id
            self.latest[target], self.last_target_id = seen, max(self.last_target_id, target)
            if usable and seen.state == pb.TARGET_STATE_TRACKING:
                self._good[target] = usable, seen.box
        # The newest frame is not weighed, since protobuf copies a frame to do that.
        older = {kept for kept, _ in self._good.values()} - {self._newest}
        while len(older) > 1 and sum(kept.nbytes for kept in older) > MAX_BYTES:
            older.remove(oldest := min(older, key=lambda kept: kept.serial))
            self._good = {target: good for target, good in self._good.items() if good[0] is not oldest}


def frame_of(request: pb.TrackRequest) -> pb.Frame:
    """The frame that a request carries, which is empty if there is none."""
    return request.start.frame if request.HasField("start") else request.frame
