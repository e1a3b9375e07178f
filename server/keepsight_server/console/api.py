"""What the page asks for. docs/console.md lists the routes."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from keepsight import wire
from keepsight.errors import BadInputError
from keepsight.values import Box, Observation, Point
from keepsight_server.console.guard import Guard
from keepsight_server.session import Session
from keepsight_server.sessions import Sessions

MAX_SIDE = 1920
"""Larger pictures are shrunk to this, so that a large screen cannot take a worker's time."""

M = TypeVar("M", bound=BaseModel)
FrameKey = Annotated[int, Field(ge=0, lt=1 << 63)]


class _PictureQuery(BaseModel):
    side: int = Field(default=1280, ge=16)
    after: FrameKey | None = None


class _Selection(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    frame: FrameKey
    box: tuple[float, float, float, float] | None = None
    point: tuple[float, float] | None = None

    def place(self) -> Box | Point:
        if self.box and not self.point:
            return Box.of(self.box)
        if self.point and not self.box:
            return Point(*self.point)
        raise BadInputError("a selection holds either a box or a point")


class Api:
    """Nothing here runs, and no picture is made, except in answer to a request."""

    def __init__(self, sessions: Sessions, guard: Guard) -> None:
        self._sessions = sessions
        self._guard = guard

    def routes(self) -> list[web.RouteDef]:
        """Every route of the API."""
        return [
            web.get("/api/sessions", self._list),
            web.get("/api/sessions/{session}/picture", self._picture),
            web.post("/api/sessions/{session}/targets", self._add),
            web.delete("/api/sessions/{session}/targets/{target:[0-9]{1,10}}", self._remove),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return web.json_response([_summary(each) for each in self._sessions.all(self._guard.admit_owner(request))])

    async def _picture(self, request: web.Request) -> web.Response:
        """A line of JSON and then the JPEG: one answer, so that the boxes always belong to the picture."""
        session, query = self._session(request), _parse(_PictureQuery, dict(request.query))
        preview = await session.preview(min(query.side, MAX_SIDE), query.after)
        if preview is None:
            return web.Response(status=204)
        about = {"frame": preview.key, "width": preview.width, "height": preview.height}
        line = json.dumps({**about, "targets": _targets(preview.targets)})
        return web.Response(body=b"\n".join((line.encode(), preview.jpeg)), content_type="application/octet-stream")

    async def _add(self, request: web.Request) -> web.Response:
        session = self._session(request)
        if request.content_type != "application/json":  # which no form, and no other site's script, can send
            raise web.HTTPUnsupportedMediaType(text="a selection must be sent as application/json")
        selection = _parse(_Selection, await request.read())
        return web.json_response({"id": await session.select(selection.frame, selection.place())}, status=201)

    async def _remove(self, request: web.Request) -> web.Response:
        await self._session(request).remove(int(request.match_info["target"]))
        return web.Response(status=204)

    def _session(self, request: web.Request) -> Session:
        return self._sessions.get(request.match_info["session"], self._guard.admit_owner(request))


def _parse(model: type[M], given: bytes | dict[str, str]) -> M:
    try:
        return model.model_validate_json(given) if isinstance(given, bytes) else model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInputError(f"{'.'.join(map(str, problem['loc'])) or 'the request'}: {problem['msg']}") from None


def _summary(session: Session) -> dict[str, Any]:
    about = session.describe()
    return {
        "id": about.id,
        "tracker": about.tracker,
        "live": about.live,
        "connected": about.connected,
        "device": about.device,
        "frames": about.frames,
        "fps": about.fps,
        "latency_ms": about.latency_us / 1000,
        "dropped": about.dropped_frames,
        "cg_iterations": about.cg_iterations,
        "states": [seen.state.value for seen in wire.read_observations(about.targets).values()],
    }


def _targets(targets: Mapping[int, Observation]) -> list[dict[str, Any]]:
    return [
        {"id": target, "box": seen.box, "state": seen.state.value, "confidence": seen.confidence}
        for target, seen in targets.items()
    ]
