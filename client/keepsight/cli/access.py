"""The options that let a command in to a guarded server."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from keepsight.credentials import read_tokens, split_tokens
from keepsight.errors import BadInputError


def client_options(
    server: str | None,
    *,
    # There is no --token, since any user of the machine can read a command line.
    token_file: Annotated[Path | None, Option(metavar="FILE", help="Holds the token. Or set KEEPSIGHT_TOKEN.")] = None,
    tls: Annotated[bool, Option("--tls", help="Use TLS, and trust the public authorities.")] = False,
    ca: Annotated[
        Path | None, Option(metavar="FILE", help="Use TLS, and trust the authority in this PEM file.")
    ] = None,
    cert: Annotated[Path | None, Option(metavar="FILE", help="Use TLS, and show this client certificate.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key, if it is kept apart.")] = None,
    insecure: Annotated[bool, Option("--insecure", help="Send the token over a network without TLS.")] = False,
) -> dict[str, Any]:
    """The keywords of a `Client`. A private server needs none."""
    if not server:
        if any((token_file, tls, ca, cert, key, insecure)):
            raise BadInputError("the token and TLS options are for a server of yours; name it with --server HOST:PORT")
        return {}
    return {"token": _token(token_file), "tls": tls, "ca": ca, "cert": cert, "key": key, "insecure": insecure}


def takes_access(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the keywords of `client_options` on the command line, in place of a command's `**access`."""
    *own, _ = inspect.signature(command).parameters.values()
    _, *access = inspect.signature(client_options).parameters.values()
    command.__signature__ = inspect.Signature([*own, *access])  # type: ignore[attr-defined]
    return command


def _token(file: Path | None) -> str | None:
    if file:
        return read_tokens(file)[0]
    text = os.environ.get("KEEPSIGHT_TOKEN")
    return split_tokens(text, "KEEPSIGHT_TOKEN")[0] if text else None
