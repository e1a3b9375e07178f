"""What the blocking and the asyncio SDK have in common: all that never waits."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from keepsight.connection import DEFAULT_ADDRESS, RECONNECT_S, Route, sends_jpeg
from keepsight.core.calls import opening
from keepsight.core.compression import Compression
from keepsight.core.exchange import Exchange
from keepsight.credentials import File
from keepsight.errors import KeepsightError
from keepsight.records import Recovery
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub

S = TypeVar("S")


class BaseClient(ABC, Generic[S]):
    """A channel to a server, and its open sessions. docs/sdk.md describes each argument."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
        insecure: bool = False,
        reconnect_s: float = RECONNECT_S,
    ) -> None:
        self.address = address
        self._route = Route(address, token, tls, ca, cert, key, insecure)
        self._reconnect_s = reconnect_s
        self._closed = False
        self._channel = self._connect()
        self._stub: Any = TrackingServiceStub(self._channel)
        self._sessions: set[S] = set()

    def session(
        self,
        tracker: str | None = None,
        *,
        options: Mapping[str, object] | None = None,
        live: bool = False,
        jpeg: bool | None = None,
        **more_options: object,
    ) -> S:
        """A session for one camera. If it is `live`, the newest frame wins; otherwise every frame is tracked.

        `jpeg` says whether arrays are compressed on the way. By default they are only where the link calls for it.
        """
        self._check_open()
        request = opening(tracker, {**(options or {}), **more_options}, live)
        compression = Compression(sends_jpeg(self.address, jpeg), adapts=live and jpeg is None)
        return self._new_session(Exchange(request, compression, self._reconnect_s))

    def _check_open(self) -> None:
        if self._closed:
            raise KeepsightError("the client is closed")

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _new_session(self, exchange: Exchange) -> S: ...


class BaseSession:
    """What can be read of either kind of session without asking the server."""

    _exchange: Exchange

    @property
    def id(self) -> str:
        """The session's id, which stays the same on every server that it moves to."""
        return self._exchange.id

    @property
    def tracker(self) -> str:
        """The tracker's name."""
        return self._exchange.opening.tracker

    @property
    def live(self) -> bool:
        """Whether the newest frame wins."""
        return self._exchange.opening.live

    @property
    def console_url(self) -> str:
        """The console of the session's server, at the address to which that is bound."""
        return self._exchange.console_url

    @property
    def recoveries(self) -> Counter[Recovery]:
        """How many breaks in its stream the session has come through, in each way."""
        return self._exchange.recoveries.copy()
