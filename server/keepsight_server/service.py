"""The gRPC methods, behind the access check."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from keepsight import wire
from keepsight.errors import AccessError, KeepsightError, SessionEndedError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server import metrics
from keepsight_server.access import Access
from keepsight_server.sessions import Sessions
from keepsight_server.stream import Context, run_stream
from keepsight_trackers import DEFAULT_TRACKER, TRACKERS

SERVICE = pb.DESCRIPTOR.services_by_name["TrackingService"]
_METHODS = {f"/{SERVICE.full_name}/{method.name}": method for method in SERVICE.methods}


class Gate(grpc.GenericRpcHandler):
    """Checks a call's token before any of its messages is read, and hands it to that owner's view of the service."""

    def __init__(self, sessions: Sessions, access: Access) -> None:
        self._sessions = sessions
        self._access = access

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        if (method := _METHODS.get(handler_call_details.method)) is None:
            return None
        authorization = dict(handler_call_details.invocation_metadata).get("authorization")
        try:
            service = TrackingService(self._sessions, self._access.token_owner(str(authorization or "")))
        except AccessError as error:
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        behaviour = partial(_with_status, getattr(service, method.name))
        if method.name == "Track":  # its messages stay bytes: the mailbox counts them, and the ledger keeps them
            return grpc.stream_stream_rpc_method_handler(behaviour)
        request, response = getattr(pb, method.input_type.name), getattr(pb, method.output_type.name)
        return grpc.unary_unary_rpc_method_handler(behaviour, request.FromString, response.SerializeToString)


class TrackingService:
    """keepsight.v1.TrackingService, as one owner sees it; tracking.proto describes each method."""

    def __init__(self, sessions: Sessions, owner: str) -> None:
        self._sessions = sessions
        self._owner = owner

    async def Track(self, _: object, context: Context) -> None:
        await run_stream(context, self._sessions, self._owner)

    async def ListTrackers(self, _: pb.ListTrackersRequest, context: Context) -> pb.ListTrackersResponse:
        response = pb.ListTrackersResponse()
        for name, entry in TRACKERS.items():
            tracker = response.trackers.add(name=name, summary=entry.summary, is_default=name == DEFAULT_TRACKER)
            for key, default, allowed, description in entry.options.describe():
                tracker.options.add(name=key, default_value=default, allowed=allowed, description=description)
        return response

    async def ListSessions(self, _: pb.ListSessionsRequest, context: Context) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=[session.describe() for session in self._sessions.all(self._owner)])

    async def GetSession(self, request: pb.GetSessionRequest, context: Context) -> pb.GetSessionResponse:
        return pb.GetSessionResponse(session=self._sessions.get(request.id, self._owner).describe())

    async def DeleteSession(self, request: pb.DeleteSessionRequest, context: Context) -> pb.DeleteSessionResponse:
        self._sessions.get(request.id, self._owner).end("deleted", SessionEndedError("the session was deleted"))
        return pb.DeleteSessionResponse()


async def _with_status(method: Callable[[Any, Context], Awaitable[object]], request: Any, context: Context) -> object:
    try:
        return await method(request, context)
    except KeepsightError as error:
        return await _refuse(error, request, context)


async def _refuse(error: KeepsightError, _: object, context: Context) -> object:
    """Make a refusal the call's status."""
    metrics.count_error(error)
    refusal = wire.write_error(error)
    metadata = (wire.REASON_KEY, pb.ErrorReason.Name(refusal.reason)), (wire.MESSAGE_KEY, refusal.message.encode())
    return await context.abort(wire.REFUSALS[wire.kind_of(error)][1], refusal.message, metadata)
