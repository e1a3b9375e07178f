"""A whole source through a session, from the frame that its targets start on."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, cast

from keepsight.client import Session
from keepsight.errors import BadFrameError, SourceError
from keepsight.packets import Packet
from keepsight.sources import Picture
from keepsight.values import Box, Observation, Point, Size

log = logging.getLogger(__name__)

POLL_S = 0.1


class Step(NamedTuple):
    """One tracked frame."""

    number: int
    """Its place in the source, from 0. A live session skips some."""
    picture: Picture
    targets: dict[int, Observation]
    track_us: int = 0
    size: Size | None = None
    """The picture's, if the server has decoded one and said so."""


def follow(
    session: Session, pictures: Iterator[Picture], selections: Sequence[Box | Point], *, wait: bool = False
) -> Generator[Step, None, None]:
    """Start a target on each selection in the first picture and track the rest, in a new session.

    With no selections, targets must come from elsewhere, such as the console; `wait` holds the first picture until one
    has. Raises at a refusal, except that video heals at its next key frame, so a damaged packet is raised at the end.
    """
    first = next(pictures, None)
    if first is None:
        raise SourceError("the source has no frames")
    if selections:
        first_id, targets = 0, dict(session.add_targets(first.image, selections, first.time_us))
    else:
        first_id, targets = _show(session, first, wait=wait)
    yield Step(0, first, targets)
    damage, healed = None, True
    with closing(session.stream(pictures)) as results:
        for result in results:
            number = result.frame_id - first_id
            if result.error is None:
                picture = Picture(cast(Any, result.frame), result.capture_time_us or 0)
                yield Step(
                    number, picture, result.targets, result.track_us, result.size if result.has_picture else None
                )
            elif not (isinstance(result.error, BadFrameError) and isinstance(result.frame, Packet)):
                raise result.error
            elif healed:
                log.warning("skipping from frame %d: %s", number, result.error)
                damage = damage or SourceError(f"the video is damaged near frame {number}")
            healed = result.error is None
    if damage:
        raise damage


def _show(session: Session, picture: Picture, *, wait: bool) -> tuple[int, dict[int, Observation]]:
    """Send a picture for someone to select on. Gives its frame id, and the targets."""
    while True:
        recoveries, result = session.recoveries, session.update(picture.image, picture.time_us)
        while session.recoveries == recoveries:  # after a break, the server may no longer hold the picture
            if (targets := session.targets()) or not wait:
                return result.frame_id, targets
            time.sleep(POLL_S)
