"""The HTTP server, on the front's event loop."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from keepsight import errors, wire
from keepsight_server.access import Access
from keepsight_server.console.api import Api
from keepsight_server.console.guard import HEADERS, Guard
from keepsight_server.sessions import Sessions

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4096
IDLE_TIMEOUT_S = 75
STOP_GRACE_S = 0.5

_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUSES: dict[type[errors.KeepsightError], int] = {
    errors.BadInputError: 400,
    errors.AccessError: 401,
    errors.NotFoundError: 404,
    errors.SessionEndedError: 410,
    errors.CapacityError: 429,
    errors.UnavailableError: 503,
    errors.KeepsightError: 500,
}
# aiohttp's own log quotes the line of a malformed request, which may hold a token.
_UNHEARD = logging.Logger(f"{__name__}.aiohttp", logging.CRITICAL)


@asynccontextmanager
async def serve_http(host: str, port: int, sessions: Sessions, access: Access) -> AsyncIterator[int]:
    """Serve for as long as the block lasts, and give the port. Raises `OSError` if it cannot be bound."""
    runner = web.AppRunner(
        _application(sessions, Guard(access, host)),
        access_log=None,
        auto_decompress=False,  # a body would be inflated before its size is checked
        logger=_UNHEARD,
        keepalive_timeout=IDLE_TIMEOUT_S,
        shutdown_timeout=STOP_GRACE_S,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=access.ssl_context()).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _application(sessions: Sessions, guard: Guard) -> web.Application:
    page = {file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()}

    async def page_file(request: web.Request) -> web.Response:
        guard.admit_to_page(request)
        name = request.path[1:] or "index.html"
        return web.Response(body=page[name], content_type=_CONTENT_TYPES[PurePath(name).suffix], charset="utf-8")

    async def metrics(request: web.Request) -> web.Response:
        guard.admit_to_metrics(request)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="alive")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ready") if sessions.ready else web.Response(status=503, text="not ready")

    application = web.Application(middlewares=[_explain], client_max_size=MAX_BODY_BYTES)
    application.add_routes([web.get(f"/{name}", page_file) for name in ("", *page)])
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", alive), web.get("/readyz", ready)])
    application.add_routes(Api(sessions, guard).routes())
    application.on_response_prepare.append(_add_headers)
    return application


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn a refusal into a status and a line of plain text."""
    try:
        return await handler(request)
    except errors.KeepsightError as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        return web.Response(status=status, text=wire.write_error(error).message, headers=challenge)
    except (web.HTTPException, web.RequestPayloadError, ConnectionError):
        raise
    except Exception:
        log.exception("the console failed to answer a request")
        raise


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
