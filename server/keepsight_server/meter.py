"""How fast a session's frames are being answered."""

import time

from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import metrics
from keepsight_server.messages import Found
from keepsight_server.rate import Rate

LATENCY_RATE = 0.1


class Meter:
    """One session's recent rates. What it counts also goes to the server's metrics."""

    def __init__(self, tracker: str) -> None:
        self.fps = Rate()
        self.busy = Rate()
        """The share of its worker's time."""
        self.latency_us = 0.0
        self.metrics = metrics.TrackerMetrics(tracker)

    def count(self, found: Found, arrived_at: float, result: pb.FrameResult) -> None:
        """Count a tracked frame, and write into its result where its time went."""
        latency_us, worked_us = int((time.perf_counter() - arrived_at) * 1e6), found.decode_us + found.track_us
        queue_us = max(latency_us - worked_us, 0)
        result.queue_us, result.decode_us, result.track_us = queue_us, found.decode_us, found.track_us
        self.fps.add()
        self.busy.add(worked_us / 1e6)
        self.latency_us += (LATENCY_RATE if self.latency_us else 1) * (latency_us - self.latency_us)
        self.metrics.count_frame(queue_us, found.decode_us, found.track_us)
