"""The Dockerfile's steps in a clean folder. It installs PyTorch afresh, so only `make check-image` runs it."""

import os
import shutil
import subprocess

import pytest

from keepsight import Client, State
from keepsight_trackers import TRACKERS
from tests.cluster.programs import DOCKER, Program, fetch, free_port
from tests.serving import BOX, FRAMES, eventually

TOKEN = "token-of-the-image-test"


def copy_context(to):
    """What .dockerignore lets into the build."""
    lines = (DOCKER.parent / ".dockerignore").read_text().splitlines()
    for name in (line[1:] for line in lines if line.startswith("!")):
        if (path := DOCKER.parent / name).is_dir():
            shutil.copytree(path, to / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, to / name)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.timeout(1200)
def test_the_image_serves_with_no_source_no_download_and_no_compiling(tmp_path, request):
    source, prefix, home = tmp_path / "source", tmp_path / "opt", tmp_path / "home"
    request.addfinalizer(lambda: shutil.rmtree(prefix, ignore_errors=True))  # over a gigabyte
    source.mkdir()
    copy_context(source)
    subprocess.run(["sh", "docker/image/install.sh", prefix], cwd=source, check=True)
    shutil.rmtree(source)

    port, http_port = free_port(), free_port()
    variables = {
        "PATH": f"{prefix}/venv/bin:{os.defpath}",
        "HOME": home,
        "HF_HUB_OFFLINE": 1,
        "NUMBA_CACHE_DIR": home / "numba",
        "KEEPSIGHT_MODELS": prefix / "models",
        "KEEPSIGHT_LISTEN": f"127.0.0.1:{port}",
        "KEEPSIGHT_HTTP": f"127.0.0.1:{http_port}",
        "KEEPSIGHT_TOKEN": TOKEN,
        "KEEPSIGHT_WORKERS": 1,
    }
    inside = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
    subprocess.run([*inside, "python", prefix / "warm.py"], check=True)
    assert (compiled := stamps(home / "numba"))

    with Program([*inside, "keepsight", "serve"], port, tmp_path / "server.log") as server:
        eventually(lambda: subprocess.run([*inside, "python", prefix / "healthcheck.py"]).returncode == 0, 300)
        assert fetch(f"http://127.0.0.1:{http_port}/"), "the console's files are not installed"
        with Client(f"127.0.0.1:{port}", token=TOKEN) as client:
            for name in TRACKERS.keys() - {"siamrpn-r50"}:
                with client.session(name) as session:
                    target = session.add_target(FRAMES[0], BOX)
                    assert session.update(FRAMES[1]).targets[target.id].state is State.TRACKING, name
    assert stamps(home / "numba") == compiled, server.log.read_text()
