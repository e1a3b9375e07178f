"""Video packets cannot be dropped singly, so a frame that gives way hands its packets on. Both ends use this."""

from collections.abc import Sequence

from keepsight.encoding import CODECS
from keepsight.errors import BadFrameError
from keepsight.packets import Packet
from keepsight.v1 import tracking_pb2 as pb

MAX_PACKETS = 300
MAX_BYTES = 64 << 20
"""The most that a backlog holds. Past either limit, the video skips to its next key frame."""


def inherit_packets(frame: pb.Frame, dropped: pb.Frame) -> int:
    """Put a dropped frame's packets ahead of those of the frame that replaces it, and count their bytes.

    A frame with no packets marks a gap, which lasts until a key frame.
    """
    if not (frame.HasField("video") and dropped.HasField("video")) or len(frame.video.packets) > MAX_PACKETS:
        return 0
    own, earlier = list(frame.video.packets), list(dropped.video.packets[: MAX_PACKETS + 1])
    packets = from_last_key(frame.video.codec, earlier, own)
    if packets is None:
        packets = earlier + own if earlier and own else []
    frame.video.packets[:] = packets if fits(packets) else []
    return max(sum(map(len, frame.video.packets)) - sum(map(len, own)), 0)


def from_last_key(codec: pb.Codec.ValueType, earlier: list[bytes], newer: list[bytes]) -> list[bytes] | None:
    """The packets from the last key frame among `newer` on, with any headers just before it. None if there is none."""
    for index in reversed(range(len(newer))):
        if (packet := _parsed(codec, newer[index])) and packet.key:
            packets, start = earlier + newer, len(earlier) + index
            while start and (packet := _parsed(codec, packets[start - 1])) and packet.data and not packet.has_picture:
                start -= 1
            return packets[start:]
    return None


def fits(packets: Sequence[bytes]) -> bool:
    """Whether these packets can travel as one frame."""
    return len(packets) <= MAX_PACKETS and sum(map(len, packets)) <= MAX_BYTES


def _parsed(codec: pb.Codec.ValueType, data: bytes) -> Packet | None:
    try:
        return Packet(data, CODECS[codec])
    except (BadFrameError, KeyError):
        return None
