import csv
import math
import os
import queue
import socket
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from keepsight import Box, Client
from keepsight.errors import BadInputError, UnavailableError
from keepsight.mavlink import target as camera_target
from keepsight.mavlink.camera import follow_as_camera
from keepsight.mavlink.link import Link
from keepsight.sources import Picture
from tests import footage, panning
from tests.ground_station import ACCEPTED, DENIED, POINT, RECTANGLE, STATUS, STOP, GroundStation, rectangle_of
from tests.panning import SIZE
from tests.serving import eventually

DEFINITIONS = ElementTree.parse(Path(common.__file__).with_suffix(".xml"))
REQUEST, SET_INTERVAL, GET_INTERVAL = 512, 511, 510
FRAME_US = 1_000_000  # far longer than any delay of the test's own
NAN = math.nan


def defined(name):
    return int(DEFINITIONS.find(f".//entry[@name='{name}']").get("value"))


def flags(*names):
    return sum(defined(f"CAMERA_TRACKING_STATUS_FLAGS_{name}") for name in names)


def known(status):
    return {name for name, value in status.to_dict().items() if isinstance(value, float) and not math.isnan(value)}


def corners(index):
    return panning.box(index).normalized(SIZE).corners


class Rig:
    """A camera whose frames the test hands over one at a time."""

    def __init__(self, session):
        self.session, self.pictures, self.steps, self.count = session, queue.SimpleQueue(), queue.SimpleQueue(), 0

    def show(self, image=None):
        self.pictures.put(Picture(panning.frame(self.count) if image is None else image, self.count * FRAME_US))
        self.count += 1
        return self.steps.get(timeout=60)


@contextmanager
def running(server, address, delay_s=0, selections=()):
    with (
        Client(server.address) as client,
        client.session("eco-hc", live=True) as session,
        closing(Link(address, 1, 100)) as link,
    ):
        rig = Rig(session)
        steps = follow_as_camera(link, session, iter(rig.pictures.get, None), selections, delay_s)
        thread = threading.Thread(target=lambda: [rig.steps.put(step) for step in steps])
        thread.start()
        try:
            rig.show()
            rig.show()
            yield rig
        finally:
            rig.pictures.put(None)
            thread.join()


@pytest.fixture
def station():
    with closing(GroundStation()) as station:
        yield station


@pytest.fixture
def rig(server, station):
    with running(server, station.address) as rig:
        station.next("HEARTBEAT")
        yield rig


def test_qgroundcontrols_sequence(server, station):
    with running(server, station.address) as rig:
        heartbeat = station.next("HEARTBEAT")
        assert (heartbeat.type, heartbeat.autopilot) == (common.MAV_TYPE_CAMERA, common.MAV_AUTOPILOT_INVALID)
        assert (heartbeat.get_srcSystem(), heartbeat.get_srcComponent()) == (1, common.MAV_COMP_ID_CAMERA)
        for request in ((REQUEST, 259), (defined("MAV_CMD_REQUEST_CAMERA_INFORMATION"), 1)):
            assert station.command(*request) == ACCEPTED
            about = station.next("CAMERA_INFORMATION")
            assert about.flags == sum(defined(f"CAMERA_CAP_FLAGS_HAS_TRACKING_{by}") for by in ("POINT", "RECTANGLE"))
            assert (bytes(about.model_name).rstrip(b"\0"), about.resolution_h, about.resolution_v) == (b"eco-hc", *SIZE)
        assert station.command(REQUEST, 260) == ACCEPTED
        assert math.isnan(station.next("CAMERA_SETTINGS").zoomLevel)

        assert station.command(defined("MAV_CMD_CAMERA_TRACK_RECTANGLE"), *corners(1)) == ACCEPTED
        assert station.command(SET_INTERVAL, 275, 500_000) == ACCEPTED
        for _ in range(8):
            rig.show()
        status = station.status()
        assert (status.tracking_status, status.tracking_mode) == (
            flags("ACTIVE"),
            defined("CAMERA_TRACKING_MODE_RECTANGLE"),
        )
        assert status.target_data == defined("CAMERA_TRACKING_TARGET_DATA_IN_STATUS")
        assert known(status) == {"rec_top_x", "rec_top_y", "rec_bottom_x", "rec_bottom_y"}
        assert panning.overlaps(rectangle_of(status, SIZE), 9) > 0.75

        assert station.command(defined("MAV_CMD_CAMERA_STOP_TRACKING")) == ACCEPTED
        assert station.command(SET_INTERVAL, 275, -1) == ACCEPTED
        assert rig.show().targets == {}
        status = station.status()
        assert (status.tracking_status, status.tracking_mode, status.target_data, known(status)) == (0, 0, 0, set())


def test_the_command_is_a_camera_to_pymavlinks_own_connection(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MAVLINK20", "1")
    clip = footage.write_video(tmp_path / "clip.mp4", [panning.frame(0)] * 120, rate=2)
    with closing(mavutil.mavlink_connection("udpin:127.0.0.1:0", dialect="common")) as ground:
        link = ["--mavlink", f"udpout:127.0.0.1:{ground.port.getsockname()[1]}", "--mavlink-system", 7]

        def status_after(command, *parameters, wanted):
            ground.mav.command_long_send(7, common.MAV_COMP_ID_CAMERA, command, 0, *[*parameters, *[0] * 7][:7])
            assert ground.recv_match(type="COMMAND_ACK", blocking=True, timeout=60).result == ACCEPTED
            return ground.recv_match(f"{STATUS}.tracking_status == {flags(wanted)}", STATUS, True, 60)

        with footage.running("track", clip, *link, "--server", server.address, "--tracker", "eco-hc") as process:
            assert ground.wait_heartbeat(timeout=60).get_srcSystem() == 7
            status = status_after(RECTANGLE, *corners(0), wanted="ACTIVE")
            assert panning.overlaps(rectangle_of(status, SIZE), 0) > 0.8
            assert next(csv.DictReader(process.stdout))["state"] == "tracking"
            assert known(status_after(STOP, wanted="IDLE")) == set()


@pytest.mark.parametrize("radius", [0, NAN, 0.03])
def test_a_point_replaces_the_target_and_is_reported_as_a_point(rig, station, radius):
    assert station.command(RECTANGLE, 0.1, 0.1, 0.2, 0.2, as_int=True) == ACCEPTED
    center = panning.box(1).normalized(SIZE).center
    assert station.command(defined("MAV_CMD_CAMERA_TRACK_POINT"), *center, radius, as_int=True) == ACCEPTED
    assert list(rig.show().targets) == [2]
    status = station.status()
    assert (status.tracking_mode, known(status)) == (
        defined("CAMERA_TRACKING_MODE_POINT"),
        {"point_x", "point_y", "radius"},
    )
    assert (status.point_x, status.point_y) == pytest.approx(panning.box(2).normalized(SIZE).center, abs=0.015)
    assert status.radius == pytest.approx(panning.box(2).width / 2 / SIZE[0], rel=0.5)


def test_a_click_starts_on_the_frame_that_the_operator_saw(server, station):
    with running(server, station.address, delay_s=12 * FRAME_US / 1e6) as rig:
        station.next("HEARTBEAT")
        while rig.count <= 15:
            rig.show()
        assert station.command(RECTANGLE, *corners(3)) == ACCEPTED
        assert panning.overlaps(rectangle_of(station.status(), SIZE), 15) > 0.7
        assert panning.overlaps(panning.box(3), 15) == 0


def test_a_hidden_target_coasts_and_is_then_an_error_with_no_place(server, station):
    with running(server, station.address, selections=[panning.box(0)]) as rig:
        station.next("HEARTBEAT")
        reported = {}
        for index in range(200):
            rig.pictures.put(Picture(0 * panning.frame(0), FRAME_US + 50_000 * (index + 1)))
            state = rig.steps.get(timeout=60).targets[1].state.value
            if state not in reported:
                reported[state] = station.status()
            if state == "lost":
                break
        assert (reported["coasting"].tracking_status, len(known(reported["coasting"]))) == (
            flags("ACTIVE", "COASTING"),
            4,
        )
        assert (reported["lost"].tracking_status, known(reported["lost"])) == (flags("ERROR"), set())


def test_a_stalled_source_is_an_error_until_it_is_back(rig, station, monkeypatch):
    assert station.command(RECTANGLE, *corners(1)) == ACCEPTED
    with monkeypatch.context() as patch:
        patch.setattr(camera_target, "STALE_S", 0.05)
        eventually(lambda: station.status().tracking_status == flags("ERROR"))
    rig.show()
    assert station.status().tracking_status == flags("ACTIVE")


def test_targets_from_elsewhere_are_reported(rig, station):
    target = rig.session.add_target(panning.frame(1), panning.box(1))
    rig.show()
    assert panning.overlaps(rectangle_of(station.next(STATUS), SIZE), 2) > 0.75
    rig.session.remove_target(target)
    rig.show()
    assert station.status().tracking_status == flags("IDLE")


def test_bad_values_are_denied_and_the_target_stays(rig, station):
    assert station.command(RECTANGLE, *corners(1)) == ACCEPTED
    for command in [
        (POINT, 1.5, 0.5),
        (POINT, NAN, 0.5),
        (POINT, 0.5, 0.5, -0.1),
        (POINT, 0.5, 0.5, 0, 101),
        (RECTANGLE, 0.6, 0.6, 0.4, 0.4),
        (RECTANGLE, 0.5, 0.5, 0.5, 0.6),
        (RECTANGLE, 100, 100, 200, 200),
        (RECTANGLE, 0.1, 0.1, math.inf, 0.2),
        (STOP, 3),
        (REQUEST, 33),
        (SET_INTERVAL, 275, -2),
        (SET_INTERVAL, 0, -1),
    ]:
        assert station.command(*command) == DENIED, command
    assert station.command(common.MAV_CMD_IMAGE_START_CAPTURE) == common.MAV_RESULT_UNSUPPORTED
    assert list(rig.show().targets) == [1]


def test_commands_for_others_are_ignored(rig, station):
    station.send(RECTANGLE, *corners(1), to=(2, 100))
    station.send(RECTANGLE, *corners(1), to=(1, 101))
    station.send(common.MAV_CMD_COMPONENT_ARM_DISARM, to=(1, 0))
    station.send(REQUEST, common.MAVLINK_MSG_ID_AUTOPILOT_VERSION, to=(0, 0))
    assert station.command(STOP, to=(0, 0)) == ACCEPTED  # the first acknowledgement to come
    assert rig.session.add_target(panning.frame(1), panning.box(1)).id == 1


def test_a_repeated_command_is_not_carried_out_again(rig, station):
    assert [station.command(RECTANGLE, *corners(1), confirmation=again) for again in (0, 1)] == [ACCEPTED] * 2
    assert list(rig.show().targets) == [1]
    assert station.command(RECTANGLE, *corners(1)) == ACCEPTED
    assert list(rig.show().targets) == [2]


def test_intervals_are_kept_and_told(rig, station):
    def interval(*request):
        assert station.command(*request) == ACCEPTED
        return station.next("MESSAGE_INTERVAL").interval_us

    assert [interval(GET_INTERVAL, 275), interval(REQUEST, 244, 259), interval(GET_INTERVAL, 33)] == [100_000, -1, 0]
    began = time.monotonic()
    assert station.command(SET_INTERVAL, 275, 1) == ACCEPTED
    assert interval(GET_INTERVAL, 275) == 20_000
    assert [station.next(STATUS).tracking_status for _ in range(6)] == [0] * 6
    assert time.monotonic() - began > 4 * 0.02
    assert station.command(RECTANGLE, *corners(1)) == station.command(SET_INTERVAL, 275, -1) == ACCEPTED
    assert station.next(STATUS, "HEARTBEAT").get_type() == "HEARTBEAT"


def test_noise_and_arbitrary_commands_never_stop_it(rig, station):
    commands = st.sampled_from([POINT, RECTANGLE, STOP, REQUEST, SET_INTERVAL, GET_INTERVAL, 521, 400])
    numbers = st.lists(st.floats(width=32) | st.sampled_from([0, 0.5, 1, 244, 275]), max_size=5)

    @given(st.binary(max_size=40), commands, numbers)
    def check(noise, command, parameters):
        station.write(b"\xfd" + noise)
        assert station.command(command, *parameters) in (ACCEPTED, DENIED, common.MAV_RESULT_UNSUPPORTED)

    check()


def test_a_tcp_link_is_opened_again(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        with running(server, f"tcp:127.0.0.1:{listener.getsockname()[1]}"):
            for _ in range(2):
                with closing(GroundStation(listener.accept()[0].detach())) as station:
                    assert station.command(STOP) == ACCEPTED


def test_a_serial_port(server):
    ours, theirs = os.openpty()
    with closing(GroundStation(ours)) as station, running(server, f"{os.ttyname(theirs)},57600"):
        assert station.command(RECTANGLE, *Box(0.4, 0.4, 0.1, 0.1).corners) == ACCEPTED
    os.close(theirs)


@pytest.mark.parametrize("address", ["14550", "127.0.0.1:14550", "udp:127.0.0.1", "udpin:127.0.0.1:99999", __file__])
def test_a_bad_address_is_refused(address):
    with pytest.raises(BadInputError, match="udpout:HOST:PORT"):
        Link(address, 1, 100)


def test_a_closed_port_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="refused"):
            Link(f"tcp:127.0.0.1:{unheard.getsockname()[1]}", 1, 100)
