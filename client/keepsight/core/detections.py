"""A detector's boxes, as starts and corrections of a session's targets."""

from collections.abc import Iterable, Mapping, Sequence

from keepsight import wire
from keepsight.core.calls import Call, start_call, targets_call
from keepsight.core.exchange import Exchange
from keepsight.errors import BadInputError
from keepsight.records import Result, StartFrame, Target
from keepsight.v1 import tracking_pb2 as pb
from keepsight.values import Box, State

MIN_OVERLAP = 0.3
KEEP_OVERLAP = 0.8


def detections_call(
    exchange: Exchange,
    frame: StartFrame,
    boxes: Iterable[Iterable[float]],
    capture_time_us: int | None,
    min_overlap: float,
    keep_overlap: float,
) -> Call[list[Target]]:
    """See `Session.apply_detections`."""
    for name, overlap in (("min_overlap", min_overlap), ("keep_overlap", keep_overlap)):
        if not 0 < overlap <= 1:
            raise BadInputError(f"{name} must be above 0 and at most 1; got {overlap!r}")
    detections = [Box.of(box) for box in boxes]
    with exchange.lock:
        now = wire.read_observations(exchange.recall.latest.values())
    shown = frame.targets if isinstance(frame, Result) else {}
    then = {target: shown.get(target, seen) for target, seen in now.items()}
    matched = _match(detections, {target: seen.box for target, seen in then.items()}, min_overlap)
    kept = {
        index: Target(target, then[target])
        for index, target in matched.items()
        if then[target].state is now[target].state is State.TRACKING
        and then[target].box.overlap(detections[index]) >= keep_overlap
    }
    selections = [(matched.get(index), box) for index, box in enumerate(detections) if index not in kept]
    start = start_call(exchange, frame, selections, capture_time_us) if selections else None

    def read(response: pb.TrackResponse) -> list[Target]:
        started = iter(start.read(response) if start else ())
        return [kept.get(index) or next(started) for index in range(len(detections))]

    return Call((start or targets_call()).request, read)


def _match(detections: Sequence[Box], places: Mapping[int, Box], min_overlap: float) -> dict[int, int]:
    """Targets by their detection's index. The pairs that overlap most are made first."""
    pairs = ((box.overlap(at), index, target) for index, box in enumerate(detections) for target, at in places.items())
    matched: dict[int, int] = {}
    for _, index, target in sorted((pair for pair in pairs if pair[0] >= min_overlap), key=lambda pair: -pair[0]):
        if index not in matched and target not in matched.values():
            matched[index] = target
    return matched
