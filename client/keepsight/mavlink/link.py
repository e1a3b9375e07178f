"""MAVLink 2 messages over UDP, TCP or a serial port."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from keepsight.errors import BadInputError, UnavailableError

READ_BYTES = 4096
_NETWORK = re.compile(r"(?P<scheme>udp|udpin|udpout|udpbcast|tcp|tcpin):[\w.-]+:(?P<port>\d{1,5})", re.ASCII)
_SERIAL = re.compile(r"(?P<device>[^,:]+)(,\d+)?")


class Link:
    """pymavlink's transport under a codec of our own, since its choice of version and dialect is a global one."""

    def __init__(self, address: str, system: int, component: int) -> None:
        network, serial = _NETWORK.fullmatch(address), _SERIAL.fullmatch(address)
        # pymavlink would also replay a file of that name, or run it.
        if not (int(network["port"]) < 1 << 16 if network else serial and Path(serial["device"]).is_char_device()):
            forms = "udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT, tcpin:HOST:PORT or a serial DEVICE,BAUD"
            raise BadInputError(f"a MAVLink address is {forms}; got {address!r}")
        try:
            self._port = mavutil.mavlink_connection(address, autoreconnect=True, retries=1)
        except (OSError, ValueError) as error:
            raise UnavailableError(f"cannot open the MAVLink address {address}: {error}") from None
        self.system, self.component = system, component
        self._datagrams = address.startswith("udp")
        self._encoder = common.MAVLink(self._port, system, component)
        self._decoder = _decoder()

    def send(self, message: Any) -> None:
        """Send without waiting. On a link that is down, the message is lost, as it would be on a radio."""
        with suppress(OSError):
            self._encoder.send(message)

    def receive(self) -> list[Any] | None:
        """The whole, undamaged messages that have come, or None if no bytes have. Raises `OSError` on a dead link."""
        data = self._port.recv(READ_BYTES)
        if not data:
            return None
        if self._datagrams:  # or one that was cut short would swallow the next
            self._decoder = _decoder()
        return [message for message in self._decoder.parse_buffer(data) or () if message.get_msgId() >= 0]

    def close(self) -> None:
        """Free the port."""
        with suppress(AttributeError):  # raised for a TCP link that is down
            self._port.close()


def _decoder() -> Any:
    decoder = common.MAVLink(None)
    decoder.robust_parsing = True
    return decoder
