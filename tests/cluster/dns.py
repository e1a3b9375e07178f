"""A name server on loopback in place of Docker's or Kubernetes', so that HAProxy finds replicas as it does there."""

import socket
import socketserver
import struct
import threading

_HEADER_BYTES = 12


class NameServer(socketserver.UDPServer):
    """Answers every question with the addresses in `hosts`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.hosts = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        (query, channel), hosts = self.request, list(self.server.hosts)
        question = query[_HEADER_BYTES : query.index(0, _HEADER_BYTES) + 5]
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(hosts), 0, 0)
        # Each record points back at the question's name, and is of type A and class IN, with a life of one second.
        records = [struct.pack("!3HIH", 0xC00C, 1, 1, 1, 4) + socket.inet_aton(host) for host in hosts]
        channel.sendto(b"".join([header, question, *records]), self.client_address)
