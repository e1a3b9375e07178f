"""pymavlink as a ground station, on loopback UDP or on a connected descriptor."""

import os
import select
import socket
import time
from collections import deque

from pymavlink.dialects.v20 import common

from keepsight import Box

POINT, RECTANGLE, STOP = 2004, 2005, 2010
ACCEPTED, DENIED = common.MAV_RESULT_ACCEPTED, common.MAV_RESULT_DENIED
STATUS = "CAMERA_TRACKING_IMAGE_STATUS"


class GroundStation:
    def __init__(self, descriptor=None):
        self._udp, self._descriptor, self._unread = None, descriptor, deque()
        self._codec = common.MAVLink(self, 255, 190)
        if descriptor is None:
            self._udp = socket.socket(type=socket.SOCK_DGRAM)
            self._udp.bind(("127.0.0.1", 0))
            self._descriptor = self._udp.fileno()
            self.address = f"udpout:127.0.0.1:{self._udp.getsockname()[1]}"

    def write(self, data):
        os.write(self._descriptor, data)

    def next(self, *kinds):
        """The next message of one of these kinds. Others are passed over."""
        deadline = time.monotonic() + 60
        while True:
            while self._unread:
                if (message := self._unread.popleft()).get_type() in kinds:
                    return message
            assert select.select([self._descriptor], [], [], max(deadline - time.monotonic(), 0))[0], f"no {kinds}"
            if self._udp:
                self._udp.connect(self._udp.recvfrom(1, socket.MSG_PEEK)[1])
            self._unread += self._codec.parse_buffer(os.read(self._descriptor, 4096)) or ()

    def send(self, command, *parameters, to=(1, 100), as_int=False, confirmation=0):
        seven = [*parameters, *[0] * (7 - len(parameters))]
        if as_int:
            self._codec.command_int_send(*to, common.MAV_FRAME_MISSION, command, 0, 0, *seven)
        else:
            self._codec.command_long_send(*to, command, confirmation, *seven)

    def command(self, command, *parameters, **options):
        """Send a command, and give its result."""
        self.send(command, *parameters, **options)
        answer = self.next("COMMAND_ACK")
        assert (answer.command, answer.target_system, answer.target_component) == (command, 255, 190)
        return answer.result

    def status(self):
        """The status as of now."""
        assert self.command(common.MAV_CMD_REQUEST_MESSAGE, 275) == ACCEPTED
        return self.next(STATUS)

    def close(self):
        self._udp.close() if self._udp else os.close(self._descriptor)


def rectangle_of(status, size):
    corners = status.rec_top_x, status.rec_top_y, status.rec_bottom_x, status.rec_bottom_y
    return Box.from_normalized(*Box.from_corners(*corners), size)
