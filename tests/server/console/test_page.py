import csv
import http.client
import http.server
import re
import ssl
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from keepsight import Box, Client
from tests import panning
from tests.browser import chromium, drag, point_at
from tests.footage import SCENE, keepsight, running, scene_frames, write_sequence, write_video
from tests.panning import SIZE
from tests.server.conftest import ANN, BEN
from tests.serving import eventually

GREEN, AMBER, RED = "rgb(74, 222, 128)", "rgb(251, 191, 36)", "rgb(248, 113, 113)"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1100, "height": 600}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def watch(page, session):
    page.goto(f"{session.console_url}/#{session.id}")
    page.wait_for_selector("#picture")


def test_a_drag_starts_on_the_frame_that_was_seen_and_is_followed_until_removed(page, session):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    watch(page, session)
    drag(page, SIZE, panning.box(0), meanwhile=lambda: list(session.stream(map(panning.frame, range(1, 16)))))
    expect(page.locator(".box")).to_have_text("1 · tracking")
    expect(page.locator(".box")).to_have_css("outline-color", GREEN)
    assert panning.overlaps(session.targets()[1].box, 15) > 0.75
    frame, drawn = page.locator("#picture").bounding_box(), page.locator(".box").bounding_box()
    place = drawn["x"] - frame["x"], drawn["y"] - frame["y"], drawn["width"], drawn["height"]
    assert [side * SIZE[0] / frame["width"] for side in place] == pytest.approx(session.targets()[1].box, abs=0.5)
    session.update(panning.frame(16))
    expect(page.locator('#figures [data-id="cg_iterations"] b')).to_have_text(re.compile(r"[1-9]\d+"))
    expect(page.locator("#about")).to_have_text("eco-hc · lossless · cpu · frame 17")

    for state, colour in (("coasting", AMBER), ("lost", RED)):
        next(True for _ in range(200) if session.update(0 * panning.frame(0)).targets[1].state.value == state)
        expect(page.locator(".box")).to_have_css("outline-color", colour)
    page.get_by_label("Remove target 1").click()
    expect(page.locator(".box")).to_have_count(0)
    assert session.update(panning.frame(0)).targets == {}
    assert not complaints
    assert all(url.startswith(f"{session.console_url}/") for url in requests)


def test_a_click_selects_and_escape_does_not(page, session):
    page.set_viewport_size({"width": 420, "height": 800})
    watch(page, session)
    drag(page, SIZE, panning.box(20), meanwhile=lambda: page.keyboard.press("Escape"))
    point_at(page, SIZE, *panning.box(0).center)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#targets li")).to_have_count(1)
    [seen] = session.targets().values()
    assert panning.overlaps(seen.box, 0) > 0.4


def test_a_refusal_is_shown_and_all_text_stays_text(page, session):
    markup = "<img src=x><b>bold</b>"

    def rename(route):
        route.fulfill(json=[each | {"tracker": markup} for each in route.fetch().json()])

    page.route("**/api/sessions", rename)
    page.route("**/targets", lambda route: route.fulfill(status=400, body=markup))
    watch(page, session)
    drag(page, SIZE, panning.box(0))
    expect(page.locator("#notice")).to_have_text(markup)
    expect(page.locator("[aria-current] .tracker")).to_have_text(markup)
    page.unroute_all(behavior="ignoreErrors")


def test_track_without_a_box_waits_on_the_first_frame_for_a_selection(page, server, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", scene_frames())
    with running("track", clip, "--server", server.address, "--tracker", "eco-hc") as process:
        invitation = process.stderr.readline()
        assert invitation.startswith("Waiting on the first frame")
        page.goto(invitation.split()[-1])
        drag(page, SIZE, SCENE.box(0))
        rows = list(csv.DictReader(process.stdout))
        assert process.wait() == 0
    assert [(int(row["frame"]), row["state"]) for row in rows] == [(frame, "tracking") for frame in range(20)]
    assert Box.of(rows[-1][side] for side in Box._fields).overlap(SCENE.box(19)) > 0.6


def test_a_silent_camera_is_shown_as_that(page, server):
    with Client(server.address) as client, client.session("eco-hc", live=True) as session:
        session.update(panning.frame(0))
        page.clock.install()
        watch(page, session)
        page.clock.fast_forward(5000)
        expect(page.locator("#outage")).to_have_text(re.compile(r"No frames for \d+ s"))
        eventually(lambda: session.update(panning.frame(0)) and page.locator("#outage").is_hidden())


def test_a_tab_that_is_not_drawn_stops_asking(page, session):
    watch(page, session)
    page.evaluate("() => { window.requestAnimationFrame = () => {}; }")  # as browsers treat a hidden tab
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.wait_for_timeout(600)
    assert len(requests) <= 2  # one of each kind may have been due


def test_a_silent_server_is_shown_as_that(page, session):
    watch(page, session)
    page.context.set_offline(True)
    expect(page.locator("#link")).to_have_text("No answer from the server")
    page.context.set_offline(False)
    expect(page.locator("#link")).to_have_text("Connected")


class Blank(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404, "Another site")

    def log_message(self, *_):
        pass


def test_another_site_cannot_read_drive_or_frame_it(page, session):
    target = session.add_target(panning.frame(0), panning.box(0))
    attempts = """async ([console, path]) => {
        const tries = [[], [{mode: "no-cors"}], [{method: "DELETE"}, "/targets/1"],
                       [{method: "POST", mode: "no-cors", body: '{"frame": 1, "point": [9, 9]}'}, "/targets"]];
        const frame = Object.assign(document.createElement("iframe"), {src: console});
        await new Promise((loaded) => document.body.append(Object.assign(frame, {onload: loaded})));
        const answers = tries.map(([options, end = "/picture"]) => fetch(console + path + end, options));
        return (await Promise.allSettled(answers)).map(({status}) => status);
    }"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,)).start()
        try:
            page.goto(f"http://127.0.0.1:{site.server_port}/")
        finally:
            site.shutdown()
    assert page.evaluate(attempts, [session.console_url, f"/api/sessions/{session.id}"]) == ["rejected"] * 4
    assert page.frames[1].url.startswith("chrome-error:")
    assert page.goto(session.console_url.replace("127.0.0.1", "rebound.test")).status == 403
    assert list(session.targets()) == [target.id]


@pytest.fixture
def owned(guarded):
    """A session of Ann's that has a picture."""
    with Client(guarded.address, token=ANN, **guarded.tls) as client, client.session("kcf") as session:
        session.add_target(panning.frame(0), panning.box(0))
        yield session


def test_a_session_needs_a_certificate_and_its_own_token(guarded, files, owned):
    def ask(path, token, method="GET", *, certified=True):
        context = ssl.create_default_context(cafile=files.ca)
        if certified:
            context.load_cert_chain(files.client)
        with closing(http.client.HTTPSConnection(guarded.http, context=context)) as connection:
            connection.request(method, path, headers={"Authorization": f"Bearer {token}"})
            answer = connection.getresponse()
            return answer.status, answer.read()

    base = f"/api/sessions/{owned.id}"
    for method, path in [("GET", f"{base}/picture"), ("POST", f"{base}/targets"), ("DELETE", f"{base}/targets/1")]:
        answers = ask(path, ANN, method, certified=False), ask(path, "wrong", method), ask(path, BEN, method)
        assert [status for status, _ in answers] == [401, 401, 404]
    assert list(owned.targets()) == [1]
    assert ask(f"{base}/picture", ANN)[0] == ask("/metrics", "", certified=False)[0] == 200
    assert ask("/api/sessions", BEN) == (200, b"[]")


def test_signing_in_shows_only_that_tokens_sessions(browser, files, owned):
    url, urls = owned.console_url, []
    certificate = {"origin": url, "certPath": files.client, "keyPath": files.client}
    with closing(browser.new_page(ignore_https_errors=True, client_certificates=[certificate])) as page:
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"{url}/#{owned.id}")
        for token, outcome in (("wrong", "#refusal"), (BEN, "#empty"), (ANN, "#picture")):
            if page.locator("#empty").is_visible():
                page.get_by_role("button", name="Sign out").click()
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(outcome)).to_be_visible()
    assert not any("token-of" in url for url in urls)


def test_the_commands_get_in_too(guarded, files, tmp_path):
    access = ["--server", guarded.address, "--tracker", "kcf", "--ca", files.ca, "--cert", files.client]
    sequence = write_sequence(tmp_path / "car")
    access += ["--token-file", files.tokens]
    assert keepsight("eval", sequence, "--results", tmp_path / "results", "--jobs", 1, *access).returncode == 0
    with running("track", sequence, *access) as process:
        assert f" https://{guarded.http}/#" in process.stderr.readline()
