"""Who may use the server, over gRPC and over HTTP alike."""

import hashlib
import ipaddress
import socket
import ssl

import grpc

from keepsight.credentials import read_file, read_tokens, split_tokens
from keepsight.errors import AccessError, BadInputError
from keepsight_server.settings import Settings, split_address


class Access:
    """Tokens tell owners apart. Without tokens, everyone who is let in is the same owner.

    Raises `BadInputError` if a file cannot be used, or if the settings would open the server to a network.
    """

    def __init__(self, settings: Settings) -> None:
        tokens = split_tokens(settings.token.get_secret_value(), "KEEPSIGHT_TOKEN") if settings.token else []
        tokens += read_tokens(settings.token_file) if settings.token_file else []
        # Only digests are kept and compared, so neither a log nor the time of a comparison can give a token away.
        self._owners = frozenset(map(_digest, tokens))
        self._settings = settings
        self._context = _ssl_context(settings)
        if not (tokens or settings.client_ca or settings.insecure):
            _check_loopback(settings.listen, "--listen")
            _check_loopback(settings.http, "--http")

    @property
    def needs_token(self) -> bool:
        """Whether callers must give one."""
        return bool(self._owners)

    def owner(self, authorization: str | None, peer_certificate: bytes | None) -> str:
        """Whose HTTP request this is, from its header and its verified certificate. Raises `AccessError`."""
        if self._settings.client_ca and not peer_certificate:
            raise AccessError("this server needs a client certificate")
        return self.token_owner(authorization or "")

    def token_owner(self, authorization: str) -> str:
        """Whose gRPC call this is; the handshake has already checked any certificate. Raises `AccessError`."""
        if not self._owners:
            return ""
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            raise AccessError("this server needs a token")
        if (owner := _digest(token.strip())) not in self._owners:
            raise AccessError("this server does not know that token")
        return owner

    def ssl_context(self) -> ssl.SSLContext | None:
        """For the HTTP address. It lets in a peer with no certificate, as probes are, for `owner` to refuse."""
        return self._context

    def grpc_credentials(self) -> grpc.ServerCredentials | None:
        """For the gRPC address."""
        cert, key, ca = self._settings.tls_cert, self._settings.tls_key, self._settings.client_ca
        if cert is None:
            return None
        pair = read_file(key or cert), read_file(cert)
        return grpc.ssl_server_credentials([pair], read_file(ca) if ca else None, require_client_auth=bool(ca))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _ssl_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        if settings.tls_key or settings.client_ca:
            raise BadInputError("--tls-key and --client-ca need --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = f"{settings.tls_cert} and {settings.tls_key or settings.tls_cert} as a certificate and its unencrypted key"
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.client_ca:
            files = f"{settings.client_ca} as a certificate authority"
            context.load_verify_locations(settings.client_ca)
            context.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        raise BadInputError(f"cannot use {files}, in PEM form: {error}") from None
    return context


def _check_loopback(address: str, option: str) -> None:
    try:
        found = socket.getaddrinfo(*split_address(address))
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"{option} {address} is not an address: {error}") from None
    if not all(ipaddress.ip_address(place[0]).is_loopback for *_, place in found):
        raise BadInputError(
            f"{option} {address} would let in anyone on the network: give a token (--token-file or KEEPSIGHT_TOKEN), "
            "require client certificates (--client-ca), or say --insecure"
        )
