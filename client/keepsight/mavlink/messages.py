"""keepsight's values to and from the camera protocol's, whose coordinates run from 0 to 1 from the top left."""

import math
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import common

from keepsight.errors import BadBoxError
from keepsight.values import Box, Observation, Point, Size, State

COASTING = 8
"""CAMERA_TRACKING_STATUS_FLAGS_COASTING, which older releases of pymavlink lack."""
CAMERA_ID_PARAMETER = {
    common.MAV_CMD_CAMERA_TRACK_POINT: 3,
    common.MAV_CMD_CAMERA_TRACK_RECTANGLE: 4,
    common.MAV_CMD_CAMERA_STOP_TRACKING: 0,
}
"""The tracking commands, and where each names the camera that it is for."""
_INT_UNSET = (1 << 31) - 1


class Command(NamedTuple):
    """A COMMAND_LONG or a COMMAND_INT."""

    id: int
    parameters: tuple[float, ...]
    """The first five. NaN is MAVLink's way to leave one out."""
    sender: tuple[int, int]
    receiver: tuple[int, int]
    """A system and a component; 0 stands for all."""
    repeated: bool

    @classmethod
    def read(cls, message: Any) -> "Command | None":
        """The command in a message, if it is one."""
        match message.get_msgId():
            case common.MAVLINK_MSG_ID_COMMAND_LONG:
                fifth, repeated = message.param5, message.confirmation > 0
            case common.MAVLINK_MSG_ID_COMMAND_INT:
                fifth, repeated = math.nan if message.x == _INT_UNSET else message.x, False
            case _:
                return None
        parameters = message.param1, message.param2, message.param3, message.param4, fifth
        sender = message.get_srcSystem(), message.get_srcComponent()
        return cls(message.command, parameters, sender, (message.target_system, message.target_component), repeated)

    def number(self, index: int) -> float:
        """A parameter that is 0 by default."""
        return 0 if math.isnan(self.parameters[index]) else self.parameters[index]

    def same_as(self, other: "Command") -> bool:
        """Whether both come from one sender and ask for one thing."""
        same_numbers = all(self.number(index) == other.number(index) for index in range(len(self.parameters)))
        return (self.id, self.sender) == (other.id, other.sender) and same_numbers


def read_selection(command: Command, size: Size) -> Box | Point:
    """What a track-point or track-rectangle command selects, in pixels. Raises `BadBoxError`."""
    is_point = command.id == common.MAV_CMD_CAMERA_TRACK_POINT
    values = (*command.parameters[:2], command.number(2)) if is_point else command.parameters[:4]
    if not all(0 <= value <= 1 for value in values):
        raise BadBoxError(f"MAVLink's coordinates run from 0 to 1; got {', '.join(f'{each:g}' for each in values)}")
    if is_point:
        x, y, radius = values
        return Point.from_normalized(x, y, radius or None, size=size)
    return Box.from_normalized(*Box.from_corners(*values), size=size)


def acknowledgement(command: Command, result: int) -> Any:
    """COMMAND_ACK."""
    return common.MAVLink_command_ack_message(command.id, result, 0, 0, *command.sender)


def heartbeat() -> Any:
    """HEARTBEAT."""
    kind, autopilot = common.MAV_TYPE_CAMERA, common.MAV_AUTOPILOT_INVALID
    return common.MAVLink_heartbeat_message(kind, autopilot, 0, 0, common.MAV_STATE_ACTIVE, 3)


def camera_information(time_ms: int, model: str, size: Size | None) -> Any:
    """CAMERA_INFORMATION, which tells a ground station to offer tracking."""
    width, height = size if size and max(size) < 1 << 16 else (0, 0)
    return common.MAVLink_camera_information_message(
        time_boot_ms=time_ms,
        vendor_name=b"keepsight".ljust(32, b"\0"),
        model_name=model.encode()[:31].ljust(32, b"\0"),
        firmware_version=0,
        focal_length=math.nan,
        sensor_size_h=math.nan,
        sensor_size_v=math.nan,
        resolution_h=width,
        resolution_v=height,
        lens_id=0,
        flags=common.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT | common.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE,
        cam_definition_version=0,
        cam_definition_uri=b"",
    )


def camera_settings(time_ms: int) -> Any:
    """CAMERA_SETTINGS, which ground stations ask of every camera."""
    return common.MAVLink_camera_settings_message(time_ms, common.CAMERA_MODE_VIDEO, math.nan, math.nan)


def idle_status() -> Any:
    """CAMERA_TRACKING_IMAGE_STATUS with no target."""
    return _status(common.CAMERA_TRACKING_STATUS_FLAGS_IDLE, common.CAMERA_TRACKING_MODE_NONE)


def tracking_status(seen: Observation | None, size: Size, *, as_point: bool) -> Any:
    """CAMERA_TRACKING_IMAGE_STATUS. A lost target, or one of which nothing recent is known, has no place."""
    mode = common.CAMERA_TRACKING_MODE_POINT if as_point else common.CAMERA_TRACKING_MODE_RECTANGLE
    if seen is None or seen.state is State.LOST:
        return _status(common.CAMERA_TRACKING_STATUS_FLAGS_ERROR, mode)
    flags = common.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE | (COASTING if seen.state is State.COASTING else 0)
    box = seen.box.normalized(size)
    if as_point:
        radius = max(seen.box.width, seen.box.height) / 2 / size[0]
        return _status(flags, mode, point_x=box.center[0], point_y=box.center[1], radius=radius)
    left, top, right, bottom = box.corners
    return _status(flags, mode, rec_top_x=left, rec_top_y=top, rec_bottom_x=right, rec_bottom_y=bottom)


def _status(flags: int, mode: int, **known: float) -> Any:
    names = "point_x", "point_y", "radius", "rec_top_x", "rec_top_y", "rec_bottom_x", "rec_bottom_y"
    place = {name: min(max(known[name], 0.0), 1.0) if name in known else math.nan for name in names}
    target_data = common.CAMERA_TRACKING_TARGET_DATA_IN_STATUS if known else 0
    return common.MAVLink_camera_tracking_image_status_message(flags, mode, target_data, **place)
