"""A server of one's own, in a child process: for a command that was given none, and for tests."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from subprocess import PIPE
from typing import NamedTuple

from keepsight import errors
from keepsight_server.settings import SECRETS, Settings, environment_without

STOP_TIMEOUT_S = 5


class PrivateServer(NamedTuple):
    """Where the server listens, and its front process."""

    address: str
    http_address: str
    pid: int


@contextmanager
def private_server(
    trackers: Sequence[str], *, workers: int | None = 1, device: str = "auto", **settings: object
) -> Iterator[PrivateServer]:
    """A quiet server on free loopback ports, with these trackers warm. It ends with the block or with this process."""
    given = {"listen": "127.0.0.1:0", "http": "127.0.0.1:0", "warm": list(trackers), **settings}
    given |= {"workers": workers, "device": device}
    command = [sys.executable, "-P", "-m", "keepsight_server.private"]
    # These variables are meant for another server, or for its clients.
    variables = environment_without(*SECRETS, "token_file", "tls_cert", "tls_key", "client_ca")
    # A process group of its own keeps Ctrl-C from the server, so that the caller can finish its work first.
    with subprocess.Popen(command, env=variables, stdin=PIPE, stdout=PIPE, process_group=0) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(json.dumps(given, default=os.fspath).encode() + b"\n")  # `ps` would show arguments
            process.stdin.flush()
            match json.loads(process.stdout.readline() or "null"):
                case {"addresses": [address, http_address]}:
                    yield PrivateServer(address, http_address, process.pid)
                case {"error": kind, "message": message}:
                    raise getattr(errors, kind)(message)
                case _:
                    raise errors.UnavailableError("the private server stopped while it was starting")
        finally:
            process.terminate()
            try:
                process.wait(STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os.kill(os.getpid(), signal.SIGTERM)


def _main() -> None:
    from keepsight_server.server import run  # here, so that the parent loads none of the server

    given = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        settings = Settings.load(**given)
        run(settings, logging.WARNING, lambda addresses: print(json.dumps({"addresses": addresses}), flush=True))
    except errors.KeepsightError as error:
        print(json.dumps({"error": type(error).__name__, "message": str(error)}), flush=True)


if __name__ == "__main__":
    _main()
