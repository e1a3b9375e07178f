"""`keepsight serve`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The gRPC address.", show_default="127.0.0.1:50051")
    ] = None,
    http: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="The address of the console and /metrics.", show_default="127.0.0.1:8050"),
    ] = None,
    device: Annotated[
        str | None, Option(help="auto, cpu, cuda, or a list such as cuda:0,cuda:1.", show_default="auto")
    ] = None,
    workers: Annotated[
        int | None, Option(help="CPU workers. Each GPU has its own.", show_default="one a core; 1 beside a GPU")
    ] = None,
    warm: Annotated[
        str | None,
        Option(metavar="NAME,..", help="Trackers to warm up before serving.", show_default="all that need no download"),
    ] = None,
    max_sessions: Annotated[int | None, Option(help="Refuse sessions past this many.", show_default="512")] = None,
    max_targets: Annotated[int | None, Option(help="Refuse targets past this many.", show_default="2048")] = None,
    max_worker_mb: Annotated[
        int | None, Option(help="Refuse targets on a worker that has grown by this many MiB.", show_default="4096")
    ] = None,
    max_buffered_mb: Annotated[
        int | None, Option(help="MiB for all waiting and past frames.", show_default="1024 a worker; at least 2048")
    ] = None,
    link_timeout: Annotated[
        float | None, Option(help="Find a frozen link within this many seconds.", show_default="20")
    ] = None,
    resume_grace: Annotated[
        float | None, Option(help="Hold a session for this many seconds after its stream breaks.", show_default="20")
    ] = None,
    idle_timeout: Annotated[
        float | None, Option(help="End a session after this many idle seconds.", show_default="300")
    ] = None,
    hang_timeout: Annotated[
        float | None, Option(help="Replace a worker after this many silent seconds.", show_default="10")
    ] = None,
    token_file: Annotated[
        Path | None, Option(help="Require one of this file's tokens, one a line. Or set KEEPSIGHT_TOKEN.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="Serve both addresses over TLS, with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(help="The certificate's key, if it is in a file of its own.")] = None,
    client_ca: Annotated[Path | None, Option(help="Require client certificates from this authority.")] = None,
    insecure: Annotated[
        bool | None, Option("--insecure", help="Listen beyond loopback with neither tokens nor client certificates.")
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="URL", help="Save sessions in this Valkey or Redis. With a password, use KEEPSIGHT_STORE."),
    ] = None,
    store_ttl: Annotated[float | None, Option(help="Seconds that a saved session is kept.", show_default="120")] = None,
    log_format: Annotated[str | None, Option(help="text or json.", show_default="text")] = None,
) -> None:
    """Run the tracking server. Each option can also be set as a variable, such as KEEPSIGHT_MAX_SESSIONS."""
    given = dict(locals())
    from keepsight_server.server import run
    from keepsight_server.settings import Settings

    run(Settings.load(**given), logging.INFO)
