"""The gRPC methods."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keepsight import wire
from keepsight.errors import KeepsightError, SessionEndedError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import metrics
from keepsight_server.sessions import Sessions
from keepsight_server.stream import Context, run_stream
from keepsight_trackers import DEFAULT_TRACKER, TRACKERS


class TrackingService:
    """keepsight.v1.TrackingService; tracking.proto describes each method."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def Track(self, _: object, context: Context) -> None:
        async with _status(context):
            await run_stream(context, self._sessions)

    async def ListTrackers(self, _: pb.ListTrackersRequest, context: Context) -> pb.ListTrackersResponse:
        response = pb.ListTrackersResponse()
        for name, entry in TRACKERS.items():
            tracker = response.trackers.add(name=name, summary=entry.summary, is_default=name == DEFAULT_TRACKER)
            for key, default, allowed, description in entry.options.describe():
                tracker.options.add(name=key, default_value=default, allowed=allowed, description=description)
        return response

    async def ListSessions(self, _: pb.ListSessionsRequest, context: Context) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=[session.describe() for session in self._sessions.all()])

    async def GetSession(self, request: pb.GetSessionRequest, context: Context) -> pb.GetSessionResponse:
        async with _status(context):
            return pb.GetSessionResponse(session=self._sessions.get(request.id).describe())

    async def DeleteSession(self, request: pb.DeleteSessionRequest, context: Context) -> pb.DeleteSessionResponse:
        async with _status(context):
            self._sessions.get(request.id).end("deleted", SessionEndedError("the session was deleted"))
            return pb.DeleteSessionResponse()


@asynccontextmanager
async def _status(context: Context) -> AsyncIterator[None]:
    """Turn a refusal into the call's status."""
    try:
        yield
    except KeepsightError as error:
        metrics.count_error(error)
        refusal = wire.write_error(error)
        metadata = ((wire.REASON_KEY, pb.ErrorReason.Name(refusal.reason)),)
        await context.abort(wire.REFUSALS[type(error)][1], refusal.message, metadata)
