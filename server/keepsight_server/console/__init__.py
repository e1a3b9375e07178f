"""The server's HTTP address: the operator's console, the metrics and the probes."""

from keepsight_server.console.app import serve_http

__all__ = ["serve_http"]
