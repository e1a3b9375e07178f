import hashlib
import http.server
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from keepsight import WeightsError
from keepsight_trackers.eco.options import RESNET
from keepsight_trackers.weights import ByHand, OnHub, OnWeb

CONTENT = b"tiny weights"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
TINY = OnHub(name="tiny", repository="someone/tiny", revision="a" * 40, sha256=DIGEST, licence="MIT")
KEEPSIGHT = Path(sys.executable).with_name("keepsight")


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the tiny model's pinned revision, and nothing else."""

    def do_HEAD(self):
        self.server.requests += 1
        self.send_response(200 if self.path == f"/someone/tiny/resolve/{TINY.revision}/model.safetensors" else 404)
        for header in {"X-Repo-Commit": TINY.revision, "ETag": "tag", "Content-Length": len(CONTENT)}.items():
            self.send_header(*map(str, header))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.requests = CONTENT, 0
        server.environment = {
            "PATH": os.environ["PATH"],
            "COLUMNS": "200",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run(hub, *command, **environment):
    return subprocess.run(command, env=hub.environment | environment, capture_output=True, text=True, check=False)


def on_web(hub):
    address = f"{hub.environment['HF_ENDPOINT']}/someone/tiny/resolve/{TINY.revision}/"
    return OnWeb(name="tiny", address=address, file="model.safetensors", sha256=DIGEST, licence="MIT")


def fetch(hub, weights=TINY, **environment):
    code = f"from keepsight_trackers.weights import OnHub, OnWeb; print({weights!r}.fetch())"
    return run(hub, sys.executable, "-c", code, **environment)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_download_is_cached_and_the_folder_comes_before_the_cache(hub, tmp_path):
    downloaded = fetch(hub).stdout
    assert Path(downloaded.strip()).read_bytes() == CONTENT
    hub.requests = 0
    assert fetch(hub).stdout == downloaded
    own = put(tmp_path / "models/tiny/model.safetensors", CONTENT)
    assert fetch(hub, KEEPSIGHT_MODELS=str(tmp_path / "models")).stdout.strip() == str(own)
    assert hub.requests == 0


def test_a_download_that_differs_is_refused_and_the_advice_mends_it(hub):
    hub.content = CONTENT.upper()
    advice = re.search(r"WeightsError: the weights tiny are damaged .*: delete (\S+)", fetch(hub).stderr)
    Path(advice[1]).unlink()
    hub.content = CONTENT
    assert Path(fetch(hub).stdout.strip()).read_bytes() == CONTENT


@pytest.mark.parametrize("kind", ["hub", "web"])
def test_offline_mode_asks_nobody_and_a_failure_says_why(hub, tmp_path, kind):
    weights = TINY if kind == "hub" else on_web(hub)
    assert "downloaded (OfflineModeIsEnabled)" in fetch(hub, weights, HF_HUB_OFFLINE="1").stderr
    assert hub.requests == 0
    not_a_folder = put(tmp_path / "file", b"")
    assert "downloaded (Not a directory)" in fetch(hub, weights, HF_HOME=str(not_a_folder)).stderr


@pytest.mark.parametrize("sound", [True, False])
def test_a_file_from_the_web_is_kept_only_if_it_is_sound(hub, tmp_path, monkeypatch, sound):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    weights = on_web(hub)
    if sound:
        assert weights.fetch() == weights.fetch() == weights.local()
        assert hub.requests == 1
    else:
        hub.content = CONTENT.upper()
        with pytest.raises(WeightsError, match="cut short or changed"):
            weights.fetch()
        assert weights.local() is None


def test_a_users_own_file_comes_before_the_bundled_one(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    weights = ByHand(name="tiny", file="tiny.pth", how="ask Ada", bundle=tmp_path / "bundle", licence="MIT")
    with pytest.raises(WeightsError, match="ask Ada"):
        weights.fetch()
    assert put(tmp_path / "bundle/tiny.pth", CONTENT) == weights.fetch()
    assert put(tmp_path / "tiny.pth", CONTENT) == weights.fetch()


def test_a_file_under_its_bare_published_name_is_found_by_its_digest(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    put(tmp_path / "model.safetensors", b"another model")
    assert TINY.local() is None
    bare = put(tmp_path / "model.safetensors", CONTENT)
    assert TINY.fetch() == bare


def test_damage_is_noticed_after_a_good_check(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_MODELS", str(tmp_path))
    own = put(TINY.place_in(tmp_path), CONTENT)
    assert TINY.fetch() == own
    own.write_bytes(CONTENT[:-1])
    with pytest.raises(WeightsError, match=f"delete {own}"):
        TINY.fetch()


def test_the_command_says_what_is_missing_and_what_to_do(hub, tmp_path):
    assert "missing" in run(hub, KEEPSIGHT, "models").stdout
    failed = run(hub, KEEPSIGHT, "models", RESNET.name, "--fetch")
    assert failed.returncode != 0
    assert "set KEEPSIGHT_MODELS" in failed.stderr
    assert "Traceback" not in failed.stderr
    put(RESNET.place_in(tmp_path), b"cut short")
    assert "damaged" in run(hub, KEEPSIGHT, "models", KEEPSIGHT_MODELS=str(tmp_path)).stdout
    assert "no model 'vgg'" in run(hub, KEEPSIGHT, "models", "vgg").stderr


def test_the_command_fills_a_folder_for_a_site_with_no_internet(hub, tmp_path):
    try:
        RESNET.fetch()
    except WeightsError as error:
        pytest.skip(f"needs a download: {error}")
    subprocess.run([KEEPSIGHT, "models", RESNET.name, "--to", tmp_path / "models"], check=True)
    there = run(hub, KEEPSIGHT, "models", RESNET.name, "--fetch", KEEPSIGHT_MODELS=str(tmp_path / "models"))
    assert "ready" in there.stdout
    assert hub.requests == 0
