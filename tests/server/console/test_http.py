import asyncio
import gzip
import http.client
import json
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import Client
from keepsight_server.access import Access
from keepsight_server.console import serve_http
from keepsight_server.console.guard import Guard
from keepsight_server.settings import Settings
from tests import panning

JSON = {"Content-Type": "application/json"}


def ask(server, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(server.http_address)
    try:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        return response
    finally:
        connection.close()


def picture(server, session, query=""):
    line, _, jpeg = ask(server, f"/api/sessions/{session.id}/picture?{query}").body.partition(b"\n")
    return json.loads(line), cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def select(server, session, selection, **headers):
    return ask(server, f"/api/sessions/{session.id}/targets", "POST", json.dumps(selection), **JSON | headers)


def test_a_picture_comes_once_with_its_own_boxes(server, session):
    target = session.add_target(panning.frame(0), panning.box(0))
    seen = session.update(panning.frame(1)).targets[target.id]
    about, image = picture(server, session, "side=240")
    assert (about["width"], about["height"], image.shape) == (480, 270, (135, 240, 3))
    assert about["targets"] == [{"id": 1, "box": list(seen.box), "state": "tracking", "confidence": seen.confidence}]
    assert cv2.PSNR(picture(server, session)[1], panning.frame(1)) > 25
    assert ask(server, f"/api/sessions/{session.id}/picture?after={about['frame']}").status == 204


def test_watching_does_not_change_a_box(server):
    with Client(server.address) as client, client.session("eco-hc") as watched, client.session("eco-hc") as alone:
        for session in (watched, alone):
            session.add_target(panning.frame(0), panning.box(0))
        for frame in map(panning.frame, range(1, 8)):
            picture(server, watched)
            assert watched.update(frame).targets == alone.update(frame).targets


@pytest.mark.parametrize(
    ("selection", "status", "cause"),
    [
        ({}, 400, "either a box or a point"),
        ({"box": [1, 1, 9, 9], "point": [5, 5]}, 400, "either a box or a point"),
        ({"box": [1, 1, 0, 9]}, 400, "above 0"),
        ({"box": [900, 900, 9, 9]}, 400, "outside"),
        ({"point": [float("nan"), 5]}, 400, "point"),
        ({"point": [5, 5], "frame": 0}, 404, "does not hold that frame"),
        ({"point": [5, 5], "pad": "x" * 5000}, 413, "4096"),
    ],
)
def test_a_bad_selection_is_refused_by_name(server, session, selection, status, cause):
    answer = select(server, session, {"frame": picture(server, session)[0]["frame"], **selection})
    assert (answer.status, answer.getheader("Content-Type")) == (status, "text/plain; charset=utf-8")
    assert cause in answer.body.decode()
    assert session.targets() == {}


def test_no_request_makes_the_server_fail(server, session):
    numbers = st.floats() | st.integers() | st.floats(0, 500)
    values = numbers | st.text(max_size=3) | st.none() | st.lists(numbers, max_size=5)
    frame = picture(server, session)[0]["frame"]

    @given(st.dictionaries(st.sampled_from(["frame", "box", "point"]), values), st.integers(), st.integers())
    def check(selection, side, number):
        assert select(server, session, {"frame": frame, **selection}).status < 500
        assert ask(server, f"/api/sessions/{session.id}/picture?side={side}&after={number}").status < 500
        assert ask(server, f"/api/sessions/{session.id}/targets/{number}", "DELETE").status < 500

    check()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "127.0.0.1.other.test"},
    ],
)
def test_another_sites_requests_are_refused(server, session, headers):
    target, base = session.add_target(panning.frame(0), panning.box(0)), f"/api/sessions/{session.id}"
    answers = [ask(server, path, **headers) for path in ("/api/sessions", f"{base}/picture", "/metrics")]
    answers.append(select(server, session, {"frame": picture(server, session)[0]["frame"], "point": [9, 9]}, **headers))
    answers.append(ask(server, f"{base}/targets/1", "DELETE", **headers))
    assert [answer.status for answer in answers] == [403] * 5
    assert list(session.targets()) == [target.id]


def test_a_compressed_body_is_not_inflated(server, session):
    selection = json.dumps({"frame": picture(server, session)[0]["frame"], "point": [9, 9]})
    path, body = f"/api/sessions/{session.id}/targets", gzip.compress(selection.encode())
    assert ask(server, path, "POST", body, Content_Encoding="gzip", **JSON).status == 400


def test_a_form_cannot_select(server, session):
    selection = {"frame": picture(server, session)[0]["frame"], "point": [9, 9]}
    assert select(server, session, selection, **{"Content-Type": "text/plain"}).status == 415


@pytest.mark.parametrize(
    ("listening_on", "host", "rebound"),
    [
        ("127.0.0.1", "LocalHost.:8050", False),
        ("::1", "[::1]:8050", False),
        ("127.0.0.1", "keepsight:8050", True),
        ("0.0.0.0", "keepsight:8050", False),
        ("0.0.0.0", "10.0.0.5", False),
        ("0.0.0.0", "other.test", True),
        ("0.0.0.0", "localhost:80:other.test", True),
        ("tracker.test", "tracker.test:8050", False),
    ],
)
def test_which_names_another_site_could_own(listening_on, host, rebound):
    assert Guard(None, listening_on).could_be_rebound(host) is rebound


@pytest.mark.parametrize("path", ["/", "/console.js", "/api/sessions", "/metrics", "/missing"])
def test_every_answer_has_the_policy(server, path):
    answer = ask(server, path)
    assert "default-src 'none'" in answer.getheader("Content-Security-Policy")
    assert (answer.getheader("Cache-Control"), answer.getheader("Access-Control-Allow-Origin")) == ("no-store", None)


def test_a_malformed_request_is_not_quoted_in_the_log(caplog, capfd):
    async def answer():
        async with serve_http("127.0.0.1", 0, None, Access(Settings())) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                writer.write(b"GET / HTTP/1.1\r\nAuthorization : Bearer a-secret\r\n\r\n")
                return await reader.readline()

    caplog.set_level("DEBUG")
    assert b" 400 " in asyncio.run(answer())
    assert "secret" not in "".join([caplog.text, *capfd.readouterr()])


def test_probes_answer_to_any_name(server):
    assert [ask(server, path, Host="pod.cluster.test").status for path in ("/healthz", "/readyz")] == [200, 200]
