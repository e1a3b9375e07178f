"""Whether a session's arrays travel as JPEG."""

import logging

from keepsight.v1 import tracking_pb2 as pb

log = logging.getLogger("keepsight")

SLOW_PIXELS_PER_S = 10e6
"""A third of what 720p video needs, and a tenth or less of what loopback carries."""
SLACK_S = 0.05
PATIENCE = 3
"""Slow frames in a row."""


class Compression:
    """If it `adapts`, it turns JPEG on for good once raw frames prove slow, as through a tunnel on `localhost`."""

    def __init__(self, jpeg: bool, *, adapts: bool = False) -> None:
        self.jpeg = jpeg
        self._adapts = adapts
        self._slow_frames = 0

    def note(self, result: pb.FrameResult, round_trip_s: float) -> None:
        """Take the result of a raw frame."""
        if self.jpeg or not self._adapts:
            return
        transit_s = round_trip_s - (result.queue_us + result.decode_us + result.track_us) / 1e6
        slow = transit_s > SLACK_S + result.width * result.height / SLOW_PIXELS_PER_S
        self._slow_frames = self._slow_frames + 1 if slow else 0
        if self._slow_frames >= PATIENCE:
            log.warning("raw frames spend %.0f ms on the link, so they now go as JPEG", transit_s * 1000)
            self.jpeg = True
