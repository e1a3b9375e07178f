"""Every metric of the server. Label values come from fixed lists, never from a client."""

import itertools
import math

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from keepsight import wire
from keepsight.errors import KeepsightError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.rate import Rate
from keepsight_trackers import TRACKERS

disable_created_metrics()  # type: ignore[no-untyped-call]

_BUCKETS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.125, 0.25, 0.5, 1, 2.5, 10)

FRAMES = Counter("keepsight_frames", "Frames tracked.", ["tracker"])
CG_ITERATIONS = Counter("keepsight_cg_iterations", "Conjugate-gradient iterations.", ["tracker"])
DROPPED = Counter("keepsight_dropped_frames", "Live frames that gave way to a newer one.", ["by"])
ERRORS = Counter("keepsight_errors", "Refused requests, and sessions ended by an error.", ["reason"])
SESSIONS_ENDED = Counter("keepsight_sessions_ended", "Sessions that have ended.", ["reason"])
WORKER_RESTARTS = Counter("keepsight_worker_restarts", "Workers replaced.", ["reason"])
QUEUE = Histogram("keepsight_queue_seconds", "Time that a frame spent waiting in the server.", buckets=_BUCKETS)
DECODE = Histogram("keepsight_decode_seconds", "Time to decode a frame.", buckets=_BUCKETS)
TRACK = Histogram("keepsight_track_seconds", "Time to locate a frame's targets.", ["tracker"], buckets=_BUCKETS)
FPS = Gauge("keepsight_fps", "Frames tracked a second, over the last few seconds.")
SESSIONS = Gauge("keepsight_sessions", "Open sessions.")
TARGETS = Gauge("keepsight_targets", "Targets being followed.", ["state"])
WORKERS = Gauge("keepsight_workers", "Workers that are ready.")
DETACHED_SESSIONS = Gauge("keepsight_detached_sessions", "Sessions that wait for their client to come back.")
BUFFERED_BYTES = Gauge("keepsight_buffered_bytes", "Bytes of frames held for all sessions.")
RESUMES = Counter("keepsight_resumes", "Sessions taken up again, by where their targets came from.", ["source"])
SNAPSHOTS_REFUSED = Counter("keepsight_snapshots_refused", "Stored snapshots that could not be opened.")
SNAPSHOT_BYTES = Counter("keepsight_snapshot_bytes", "Bytes of snapshots stored.")
STORE_OPERATIONS = Counter("keepsight_store_operations", "Uses of the store.", ["operation", "outcome"])
STORE_TIME = Histogram("keepsight_store_seconds", "Time that a use of the store took.", buckets=_BUCKETS)
STORE_UP = Gauge("keepsight_store_up", "1 while the store answers, 0 while it does not, and NaN with no store.")
STORE_UP.set(math.nan)

_ERROR_LABELS = {
    kind: pb.ErrorReason.Name(reason).removeprefix("ERROR_REASON_").lower()
    for kind, (reason, _) in wire.REFUSALS.items()
}
_FRAME_RATE = Rate()
FPS.set_function(_FRAME_RATE.read)

# A series that starts at zero lets Prometheus see its first increase.
for _counter, _values in (
    (FRAMES, TRACKERS),
    (CG_ITERATIONS, TRACKERS),
    (DROPPED, ("client", "server")),
    (ERRORS, _ERROR_LABELS.values()),
    (
        SESSIONS_ENDED,
        ("closed", "disconnected", "deleted", "expired", "replaced", "moved", "worker_lost", "shutdown", "failed"),
    ),
    (WORKER_RESTARTS, ("died", "hung")),
    (RESUMES, ("memory", "snapshot", "restart")),
):
    for _value in _values:
        _counter.labels(_value)
for _labels in itertools.product(("save", "load", "forget"), ("done", "missed", "failed")):
    STORE_OPERATIONS.labels(*_labels)


class TrackerMetrics:
    """One tracker's series, looked up once rather than for each frame."""

    def __init__(self, tracker: str) -> None:
        self.cg_iterations = CG_ITERATIONS.labels(tracker)
        self._frames = FRAMES.labels(tracker)
        self._track = TRACK.labels(tracker)

    def count_frame(self, queue_us: int, decode_us: int, track_us: int) -> None:
        """Record a tracked frame."""
        self._frames.inc()
        _FRAME_RATE.add()
        QUEUE.observe(queue_us / 1e6)
        DECODE.observe(decode_us / 1e6)
        self._track.observe(track_us / 1e6)


def count_error(error: KeepsightError) -> None:
    """Record a refusal by its reason."""
    ERRORS.labels(_ERROR_LABELS[wire.kind_of(error)]).inc()
