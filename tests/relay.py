"""A TCP relay on loopback that stands for a radio link, and for a proxy that changes replica."""

import socket
import threading
import time
from contextlib import suppress

from keepsight_server.settings import split_address


class Relay:
    def __init__(self, target, bytes_per_s=None, at=("127.0.0.1", 0)):
        self.target, self._bytes_per_s = target, bytes_per_s
        self._listener = socket.create_server(at)
        self.host, self.port = self._listener.getsockname()
        self.address = f"{self.host}:{self.port}"
        self._lock = threading.Lock()
        self._fault = None
        self._sockets, self._unheard = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and each new one until `mend`."""
        with self._lock:
            self._fault = "cut"
            while self._sockets:
                _close(self._sockets.pop())

    def freeze(self):
        """Silently lose all that every connection ever carries, and every one that is made before `mend`."""
        with self._lock:
            self._fault = "frozen"
            self._unheard.update(self._sockets)

    def lose_responses(self):
        """From now on the present connections carry requests only."""
        with self._lock:
            self._unheard.update(self._sockets[1::2])

    def mend(self, target=None):
        with self._lock:
            self._fault, self.target = None, target or self.target

    def move(self, target=None):
        self.cut()
        self.mend(target)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                with self._lock:
                    self._connect(near)

    def _connect(self, near):
        try:
            if self._fault == "cut":
                raise ConnectionRefusedError
            far = socket.create_connection(split_address(self.target))
        except OSError:
            _close(near)
            return
        self._sockets += [near, far]
        if self._fault:
            self._unheard |= {near, far}
        for source, sink in ((near, far), (far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                if self._bytes_per_s:
                    time.sleep(len(data) / self._bytes_per_s)
                if source not in self._unheard:
                    sink.sendall(data)
        if source not in self._unheard:
            _close(sink)


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
