"""A whole source through a session, from the frame that its targets start on."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple, cast

from keepsight.client import Session
from keepsight.errors import SourceError
from keepsight.sources import Picture, Pixels
from keepsight.values import Box, Observation


class Step(NamedTuple):
    """One tracked frame."""

    number: int
    """Its place in the source, from 0. A live session skips some."""
    picture: Picture
    targets: dict[int, Observation]
    track_us: int = 0


def follow(session: Session, pictures: Iterator[Picture], boxes: Iterable[Box]) -> Generator[Step, None, None]:
    """Start a target on each box in the first picture and track the rest, in a new session. Raises at a refusal."""
    first = next(pictures, None)
    if first is None:
        raise SourceError("the source has no frames")
    yield Step(0, first, dict(session.add_targets(first.image, boxes, first.time_us)))
    with closing(session.stream(pictures)) as results:
        for result in results:
            if result.error:
                raise result.error
            picture = Picture(cast(Pixels, result.frame), result.capture_time_us or 0)
            yield Step(result.frame_id, picture, result.targets, result.track_us)
