"""Outside programs on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.serving import eventually

DOCKER = Path(__file__).resolve().parents[2] / "docker"


def find(program):
    return shutil.which(program) or pytest.skip(f"needs {program} on PATH; .ci/run installs it")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def fetch(url):
    """A page's text, or None if it cannot be had."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(url, timeout=10) as page:
        return page.read().decode()
    return None


class Program:
    """A process that listens on a port of its own and logs to a file. It can be stopped and started again."""

    def __init__(self, command, port, log, env=None):
        self.port, self.log = port, log
        self._command, self._env = [str(word) for word in command], os.environ | (env or {})
        self.process = None

    def launch(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

    def ready(self):
        return accepts(self.port)

    def wait(self):
        eventually(lambda: self.process.poll() is not None or self.ready())
        assert self.process.poll() is None, self.log.read_text()

    def start(self):
        self.launch()
        self.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


class Valkey(Program):
    PASSWORD = "store-password-of-the-tests"

    def __init__(self, folder, *options):
        port = free_port()
        find("valkey-server")
        command = ["sh", DOCKER / "valkey.sh", "--bind", "127.0.0.1", "--port", port, "--dir", folder, *options]
        super().__init__(command, port, folder / "valkey.log", {"STORE_PASSWORD": self.PASSWORD})
        self.address = f"valkey://:{self.PASSWORD}@127.0.0.1:{port}"
