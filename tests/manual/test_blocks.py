"""Every Python and shell block of the manual, run against real servers, among the files and names that it assumes."""

import ast
import asyncio
import inspect
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import trustme
from torch import Tensor

import keepsight
import keepsight_trackers
from keepsight.scene import Scene
from keepsight_server.private import private_server
from tests.cluster.programs import find, free_port
from tests.footage import PROGRAM, write_images, write_sequence, write_video
from tests.manual.pages import BLOCKS, commands, without_variables

EXCUSED = {
    "docker ": "needs an engine; tests/cluster checks the files",
    "kubectl ": "needs a cluster; tests/cluster checks the manifests",
    "make ": "installs an environment, and `make test` would run this again",
    "pip install ": "downloads packages; test_install.py installs the wheels",
    "source .venv/": "the environment is the one that runs this",
    "keepsight train ": "takes many minutes; test_train.py trains briefly",
    "python -m benchmarks.": "takes many minutes, and needs the footage",
}
"""The commands that are not run, by how they begin. test_references.py still checks their names and flags."""
EXCUSED_PAGES = {"docs/trackers/adding.md": "its Python blocks are a package's files, which test_adding.py runs"}
RUN = ("keepsight ", "grpcurl ", "openssl ", "export ")
SHORTENED = {"keepsight demo": "--frames 5", "keepsight bench": "--seconds 0.1", "keepsight eval": "--jobs 1"}
ENDLESS = {r"keepsight serve": "serving on", r"keepsight track(?!.* --(box|point|mavlink) ) ": "Select a target at"}
"""The commands that wait for someone, and what they say once they are ready."""
OWN_SERVER = r"keepsight (track|bench)(?!.* --(server|device) ) "
"""These would each spend seconds on starting a server, so all but the README's are given the tests' own."""

TOKEN = "the-token-of-the-manuals-examples"
SCENE = Scene(frames=4)


def blocks(language, but=()):
    chosen = [block for block in BLOCKS if block.language == language and block.page not in but]
    return pytest.mark.parametrize("block", chosen, ids=str)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("manual"), trustme.CA()
    for name in ("flight.mp4", "video.mp4", "keepsight-demo.mp4"):
        write_video(folder / name, list(SCENE))
    write_images(folder / "frames", SCENE, "{}.jpg")
    write_sequence(folder / "OTB100/Car", frames=3)
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    (folder / "token").write_text(TOKEN)
    return folder


@pytest.fixture(scope="module")
def guarded(files):
    guards = {"token_file": files / "token", "tls_cert": files / "server.pem", "tls_key": files / "server.key"}
    with private_server([], device="cpu", **guards) as running:
        yield running


@pytest.fixture
def localize(files, server, guarded, tmp_path, monkeypatch):
    """Moves to a copy of the files, and gives a function that aims an example at what the test has set up."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "folder"))
    with socket.socket(type=socket.SOCK_DGRAM) as ground_station:
        ground_station.bind(("127.0.0.1", 0))

        def localized(code, own=None):
            stand_ins = {
                r"(localhost|127\.0\.0\.1|0\.0\.0\.0):50051": own or server.address,
                r"tracker\.\w+:50051": own or guarded.address,
                r"(?<=udpout:)[\w.]+:14550": f"127.0.0.1:{ground_station.getsockname()[1]}",
                r"rtsp://[\w./:-]+": "flight.mp4",
                r"\.\./shared/footage[\w/]*": "OTB100",
            }
            strangers = re.findall(r"\w+://\S+|[\w.]+:\d{4,5}\b", re.sub("|".join(stand_ins), "", code))
            assert not strangers, "these addresses need stand-ins"
            for pattern, stand_in in stand_ins.items():
                code = re.sub(pattern, stand_in, code)
            return code

        yield localized


def assumed_names(client):
    """What a fragment may take as given."""
    frames, box = list(SCENE), SCENE.box(0)
    session, tracker = client.session(), keepsight_trackers.create("kcf")
    target, result = session.add_target(frames[0], box, 0), session.update(frames[0], 1)
    tracker.init(frames[0], box)
    return {
        **dict.fromkeys(["frame", "first_frame", "next_frame"], frames[0]),
        **dict.fromkeys(["frames", "camera"], frames),
        **dict.fromkeys(["result", "clicked_result"], result),
        **{"client": client, "session": session, "tracker": tracker, "target": target, "capture_time_us": 1},
        **{"box": box, "x": box.center[0], "y": box.center[1], "detect": lambda frame: [box.corners], "draw": print},
    }


@blocks("python", but=EXCUSED_PAGES)
def test_python(block, localize, client, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_TOKEN", TOKEN)
    source = "\n" * block.line + localize(block.code)
    code = compile(source, block.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    names = {"__name__": __name__}
    if block.page != "README.md":  # whose examples must run as they stand
        names |= assumed_names(client)
        if not re.search(r"^(from|import) ", source, re.M):
            names |= {name: getattr(keepsight, name) for name in keepsight.__all__}
            names |= {"os": os, "Tensor": Tensor, "keepsight_trackers": keepsight_trackers}
    if inspect.iscoroutine(outcome := eval(code, names)):
        asyncio.run(outcome)


@contextmanager
def waiting(command, ready, variables):
    """Stops the command at the end of the block."""
    shell = ["bash", "-c", f"exec env {command}"]
    with subprocess.Popen(shell, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            said = ""
            while ready not in said:
                line = process.stdout.readline()
                assert line, said
                said += line
            yield
        finally:
            process.terminate()
            process.communicate()


def run(command, variables):
    done = subprocess.run(["bash", "-euc", command], env=variables, capture_output=True, text=True, check=False)
    if "could not be downloaded" in done.stderr:
        pytest.skip("needs a download: run `keepsight models --fetch`")
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert "Traceback" not in done.stderr


@blocks("sh")
def test_shell(block, localize):
    own = f"127.0.0.1:{free_port()}" if re.search(r"^keepsight serve", block.code, re.M) else None
    variables = os.environ | {
        "PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": "ca.pem",  # stands in for the public authorities
        "KEEPSIGHT_LISTEN": own or "127.0.0.1:0",
        "KEEPSIGHT_HTTP": "127.0.0.1:0",
        "KEEPSIGHT_WORKERS": "1",
        "KEEPSIGHT_WARM": "boost",
    }
    exports = ""
    with ExitStack() as stack:
        for command in commands(block):
            if (bare := without_variables(command)).startswith(tuple(EXCUSED)):
                continue
            assert bare.startswith(RUN), "add this program to RUN, or to EXCUSED with a reason"
            if bare.startswith("grpcurl"):
                find("grpcurl")
            if re.match(OWN_SERVER, bare) and block.page != "README.md":
                command += " --server localhost:50051"
            command = f"{localize(command, own)} {SHORTENED.get(' '.join(bare.split()[:2]), '')}"
            if bare.startswith("export "):
                exports += f"{command}\n"
            elif ready := next((ready for start, ready in ENDLESS.items() if re.match(start, bare)), None):
                stack.enter_context(waiting(command, ready, variables))
            else:
                run(exports + command, variables)


def test_no_example_hides_under_another_language():
    for block in BLOCKS:
        if block.language == "json":
            json.loads(block.code)
        elif block.language not in ("python", "sh"):
            assert block.language in ("", "text", "toml", "yaml"), str(block)
            assert not block.code.lstrip("$ ").startswith((*RUN, *EXCUSED, "import ", "from ")), str(block)
