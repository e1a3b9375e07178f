"""What the front knows of a session, all of which moves with its snapshot."""

from collections import deque

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from keepsight.errors import BadInputError
from keepsight.values import Observation
from keepsight.wire import KEPT_RESPONSES


@dataclass(config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"))
class Ledger:
    """A session's targets and counts, and the responses that may not have reached its client."""

    targets: dict[int, Observation] = Field(default_factory=dict)
    last_target_id: int = 0
    last_request_id: int = 0
    size: tuple[int, int] = (0, 0)
    frames: int = 0
    dropped: int = 0
    unreported_drops: int = 0
    cg_iterations: int = 0
    responses: deque[tuple[int, bytes]] = Field(default_factory=deque)

    def record(self, request_id: int, response: bytes, acknowledged_id: int) -> None:
        """Keep a response until the client acknowledges it."""
        self.last_request_id = request_id
        self.responses.append((request_id, response))
        while self.responses and (self.responses[0][0] <= acknowledged_id or len(self.responses) > KEPT_RESPONSES):
            self.responses.popleft()

    def unacknowledged(self, acknowledged_id: int) -> list[bytes]:
        """The responses that a client which has this one still lacks."""
        return [response for request_id, response in self.responses if request_id > acknowledged_id]

    def dump(self) -> bytes:
        """As JSON."""
        return _JSON.dump_json(self)

    @staticmethod
    def load(data: bytes) -> "Ledger":
        """Raises `BadInputError`."""
        try:
            return _JSON.validate_json(data)
        except ValidationError:
            raise BadInputError("the stored session's record is damaged") from None


_JSON = TypeAdapter(Ledger)
