"""A client that has no stubs and no SDK: it learns the contract by reflection."""

import base64
import json
import subprocess

from keepsight import Box
from tests.cluster.programs import find
from tests.serving import BOX, FRAMES, SCENE, encode

SERVICE = "keepsight.v1.TrackingService"


def grpcurl(server, *arguments, requests=()):
    command = [find("grpcurl"), "-plaintext", *(["-d", "@"] if requests else []), server.address, *arguments]
    text = "\n".join(map(json.dumps, requests))
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def frame(index):
    return {"encoded": base64.b64encode(encode(FRAMES[index])).decode()}


def test_reflection_lists_the_services(server):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl(server, "list").stdout.split())


def test_a_whole_session_in_json(server):
    requests = [
        {"open": {"tracker": "eco-hc"}},
        {"start": {"frame": frame(0), "selections": [{"box": BOX._asdict()}]}},
        {"frame": frame(1)},
    ]
    done = grpcurl(server, f"{SERVICE}/Track", requests=requests)
    assert done.returncode == 0, done.stderr
    _, _, last = json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")
    [seen] = last["result"]["targets"]
    assert seen["state"].endswith("TRACKING")
    assert Box(**seen["box"]).overlap(SCENE.box(1)) > 0.7


def test_a_refusal_says_what_to_do(server):
    refused = grpcurl(server, f"{SERVICE}/Track", requests=[{"open": {"tracker": "no-such"}}])
    assert "InvalidArgument" in refused.stderr
    assert "eco-hc" in refused.stderr
