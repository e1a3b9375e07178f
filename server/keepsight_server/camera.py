"""A session's pictures in its worker: the clock, the video decoder, the 16-bit window and the past frames."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import cv2

from keepsight.errors import BadFrameError, CapacityError, NotFoundError
from keepsight.images import RawImage
from keepsight.packets import Packet
from keepsight.thermal import Levels
from keepsight.values import DEFAULT_FRAME_US
from keepsight_server.decoding import Picture, VideoDecoder, decode
from keepsight_server.history import History, Shot
from keepsight_server.memory import Memory
from keepsight_server.messages import Footage, PastFrame, Preview, Stamp
from keepsight_trackers.frame import Frame

PREVIEW_QUALITY = 80
KNOWN_PACKETS = 1024


class Sight(NamedTuple):
    """A decoded frame, what its client said of it, and the form in which it is kept."""

    frame: Frame
    stamp: Stamp
    shot: Shot


class Camera:
    """Turns a session's footage into frames. `read` may run on another thread, while nothing else is called."""

    def __init__(self, memory: Memory) -> None:
        self.clock_us = 0
        self.levels: Levels | None = None
        self.history = History(memory.room)
        self._memory = memory
        self._video: VideoDecoder[Stamp] = VideoDecoder()
        self._awaits_key = True
        self._fed: deque[int] = deque(maxlen=KNOWN_PACKETS)
        self._last_fed: tuple[Stamp, tuple[RawImage, Stamp] | None] | None = None

    def read(self, picture: Picture, stamp: Stamp) -> Sight | None:
        """Decode the next image or packet. None if a packet gives no picture. Raises a refusal."""
        starting, packet_hash = stamp.frame_id is None, None
        if not picture.is_packet:
            image = decode(picture)
        elif (output := self._feed(picture, stamp)) and (output[1] == stamp or not starting):
            packet_hash = self._fed[-1] if output[1] == stamp else None
            image, stamp = output
        else:
            return None
        time_us = stamp.capture_time_us
        if time_us is None:
            time_us = self.clock_us + (0 if starting else DEFAULT_FRAME_US)
        shot = Shot(stamp.frame_id, time_us, image if picture.is_packet else picture, packet_hash)
        return Sight(Frame(image, time_us, self.levels), stamp, shot)

    def skim(self, picture: Picture, stamp: Stamp) -> None:
        """Decode a packet of a backlog, which only later ones need."""
        with suppress(BadFrameError):
            self._feed(picture, stamp)

    def skip_to_key(self) -> None:
        """Ignore packets until a key frame, since some were lost."""
        self._awaits_key, self._last_fed = True, None
        self._video.skip_to_key()

    def keep(self, sight: Sight, *, tracked: bool) -> None:
        """Move on to a frame that was tracked or started on. Until one is tracked, the latter stands as the newest."""
        self.clock_us, self.levels = sight.frame.time_us, sight.frame.levels
        if tracked or not self.history.shots:
            self.history.add(sight.shot)

    def recognise(self, footage: Footage) -> Footage | PastFrame:
        """An earlier packet, given again to start a target on, is a past frame: decoding it would spoil the video."""
        if len(footage.pictures) != 1 or not footage.pictures[0].is_packet:
            return footage
        packet_hash = hash(bytes(footage.pictures[0].data))
        if packet_hash not in self._fed or packet_hash == self._fed[-1]:
            return footage
        for shot in reversed(self.history.shots):
            if shot.packet_hash == packet_hash:
                return PastFrame("key", shot.key)
        raise NotFoundError("that packet was decoded earlier, and the session no longer holds its picture")

    def replay(self, shot: Shot) -> Frame:
        """A past frame."""
        return Frame(shot.image(), shot.time_us, self.levels)

    def preview(self, max_side: int, after: int | None) -> Preview | None:
        """The newest frame as a JPEG, unless its key is `after`."""
        if not self.history.shots or (shot := self.history.shots[-1]).key == after:
            return None
        frame = self.replay(shot)
        self.history.show(shot)
        jpeg = cv2.imencode(".jpg", frame.preview(max_side), [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])[1]
        return Preview(shot.key, jpeg.tobytes(), frame.width, frame.height, {})

    def _feed(self, picture: Picture, stamp: Stamp) -> tuple[RawImage, Stamp] | None:
        assert picture.codec is not None
        packet_hash = hash(bytes(picture.data))
        if self._last_fed and picture.data and packet_hash == self._fed[-1]:  # to be both tracked and started on
            first_stamp, output = self._last_fed
            return (output[0], stamp) if output and output[1] == first_stamp else output
        self._last_fed = None
        self._awaits_key = self._awaits_key and not Packet(bytes(picture.data), picture.codec).key
        if self._awaits_key:
            return None
        self._fed.append(packet_hash)
        self._last_fed = stamp, self._video.feed(picture, stamp)
        if self._video.filling:  # so a camera that is under way never pays for a newcomer
            self._admit_decoder()
        return self._last_fed[1]

    def _admit_decoder(self) -> None:
        try:
            self._memory.admit(new=False)
        except CapacityError:
            self._video = VideoDecoder()
            self.skip_to_key()
            raise
