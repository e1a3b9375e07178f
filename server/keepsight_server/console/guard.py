"""Who is asking, and what keeps other web pages from reading or driving the console."""

import ipaddress
import re

from aiohttp import web

from keepsight_server.access import Access

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "keepsight",
}
"""On every response."""

_HOST = re.compile(r"\[(?P<v6>.+)\](?::\d+)?|(?P<name>[^:]*?)\.?(?::\d+)?")


class Guard:
    """Each method raises unless the request may go on."""

    def __init__(self, access: Access, listening_on: str) -> None:
        self._access = access
        self._listening_on = listening_on.lower()
        address = _address(listening_on)
        self._on_loopback = address.is_loopback if address else self._listening_on == "localhost"

    def admit_owner(self, request: web.Request) -> str:
        """For sessions and pictures. Returns whose they must be."""
        _check_origin(request)
        self.admit_to_page(request)
        return self._owner(request)

    def admit_to_metrics(self, request: web.Request) -> None:
        """Metrics name no session, so they need a token only where nothing else rules out another site."""
        _check_origin(request)
        self.admit_to_page(request)
        if self._may_be_rebound(request):
            self._owner(request)

    def admit_to_page(self, request: web.Request) -> None:
        """For the page's own files, which hold no data. A page of another site has no token, whatever its name."""
        if self._may_be_rebound(request) and not self._access.needs_token:
            raise web.HTTPForbidden(text="use this server's IP address or localhost; other names need a token or TLS")

    def could_be_rebound(self, host: str) -> bool:
        """Whether a Host header holds a name that another site could own, and point at this server."""
        parts = _HOST.fullmatch(host.lower())
        if parts is None:
            return True
        name = parts["v6"] or parts["name"]
        # No site owns a name of one word, and containers call each other by those.
        one_word = "." not in name and not self._on_loopback
        return not (_address(name) or one_word or name in ("localhost", self._listening_on))

    def _owner(self, request: web.Request) -> str:
        tls = request.get_extra_info("ssl_object")
        return self._access.owner(request.headers.get("Authorization"), tls and tls.getpeercert(binary_form=True))

    def _may_be_rebound(self, request: web.Request) -> bool:
        """Under TLS, the certificate would not match another site's name."""
        return not request.secure and self.could_be_rebound(request.headers.get("Host", "localhost"))


def _check_origin(request: web.Request) -> None:
    """Browsers say which site a request comes from. Other programs say nothing, and have no visitor to misuse."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    own = site in ("same-origin", "none") if site else origin is None or origin.partition("://")[2] == request.host
    if not own:
        raise web.HTTPForbidden(text="requests from other sites are refused")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
