"""A worker's half of a session, and the jobs other than frames. Each yields wherever another session may step in."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import islice

from pydantic import BaseModel, ValidationError

from keepsight.errors import BadFrameError, BadInputError, CapacityError
from keepsight.thermal import Levels
from keepsight.values import Box
from keepsight_server.camera import Camera, Sight
from keepsight_server.limits import MAX_SNAPSHOT_BYTES
from keepsight_server.memory import Memory
from keepsight_server.messages import Footage, Look, Outcome, Restore, Save, Start, Started
from keepsight_trackers import Config, snapshot
from keepsight_trackers.engine import Engine
from keepsight_trackers.supervisor import Track

Chore = Generator[None, None, Outcome]


@dataclass(eq=False)
class Resident:
    """What a worker holds for a session."""

    id: str
    config: Config
    camera: Camera
    tracks: dict[int, Track] = field(default_factory=dict)
    unlearned: deque[Track] = field(default_factory=deque)
    spent_us: float = 0
    """The worker's time that the session has had. The waiting session that has had least goes next."""


class _Notes(BaseModel, allow_inf_nan=False):
    """What a snapshot holds beside the targets."""

    clock_us: int
    levels: Levels | None


def do(engine: Engine, memory: Memory, session: Resident, job: Start | Look | Save | Restore) -> Chore:
    """Carry out a job, or raise with the session's targets unchanged."""
    match job:
        case Start():
            return (yield from _start(engine, memory, session, job))
        case Look():
            return session.camera.preview(job.max_side, job.after)
        case Save():
            return _save(engine, session)
        case Restore():
            memory.admit(new=True)
            _restore(engine, session, job.snapshot)
            return None


def _start(engine: Engine, memory: Memory, session: Resident, job: Start) -> Chore:
    camera, sight = session.camera, None
    source = camera.recognise(job.source) if isinstance(job.source, Footage) else job.source
    if isinstance(source, Footage):
        sight = yield from _read(camera, source)
        frame, later = sight.frame, []
    else:
        shot, *later = camera.history.since(source)
        frame = camera.replay(shot)
    for box in [selection for selection in job.selections.values() if isinstance(selection, Box)]:
        frame.check(box)  # before any time goes into the others
    tracks: dict[int, Track] = {}
    for target, selection in job.selections.items():
        if tracks:
            yield
        memory.admit(new=target not in session.tracks)
        tracks[target] = engine.start(session.config, frame, frame.select(selection))
    first = {target: track.first for target, track in tracks.items()}
    newest = {} if sight else dict(first)
    groups = [tracks] if engine.batched else [{target: track} for target, track in tracks.items()]
    for shot in later:
        frame = camera.replay(shot)
        for group in groups:
            yield
            newest.update(zip(group, engine.locate([(track, frame) for track in group.values()]), strict=True))
    if sight:
        camera.keep(sight, tracked=False)
    session.tracks.update(tracks)
    return Started(first, newest)


def _read(camera: Camera, footage: Footage) -> Generator[None, None, Sight]:
    for packet in footage.pictures[:-1]:
        camera.skim(packet, footage.stamp)
        yield
    if footage.pictures and (sight := camera.read(footage.pictures[-1], footage.stamp)):
        return sight
    raise BadFrameError("that packet has no picture yet: the video awaits a key frame, or has B-frames")


def _save(engine: Engine, session: Resident) -> bytes:
    """A session's targets are all of one size, so the first tells of a snapshot that would be made in vain."""
    if len(session.tracks) > 1:
        one = snapshot.save(engine, session.config, dict(islice(session.tracks.items(), 1)))
        if len(one) * len(session.tracks) > MAX_SNAPSHOT_BYTES:
            raise CapacityError(f"a snapshot can take at most {MAX_SNAPSHOT_BYTES >> 20} MiB")
    notes = _Notes(clock_us=session.camera.clock_us, levels=session.camera.levels)
    return snapshot.save(engine, session.config, session.tracks, notes.model_dump(mode="json"))


def _restore(engine: Engine, session: Resident, data: bytes) -> None:
    try:
        saved = snapshot.read(data)
        if saved.config != session.config:
            raise BadInputError("the snapshot is of a tracker with other options")
        notes = _Notes.model_validate(saved.notes)
        session.tracks = saved.restore(engine)
    except (snapshot.SnapshotError, ValidationError) as error:
        raise BadInputError(f"the snapshot cannot be used: {error}") from None
    session.camera.clock_us, session.camera.levels = notes.clock_us, notes.levels
