"""The CUDA tests, then every torch tracker's speed on the demo scene: `make gpu`.

It needs no download and no footage: trackers with pretrained weights are timed on random ones.
`--device cpu` runs the same batched path without a GPU.
"""

import argparse
import subprocess
import sys
import time

import cv2
import torch

from benchmarks.accuracy import ON_A_CPU
from benchmarks.untrained import untrained_weights
from keepsight.load import Clip, Load, run_load
from keepsight.scene import Scene
from keepsight.values import DEFAULT_FRAME_US
from keepsight_server.private import private_server
from keepsight_trackers import TRACKERS, configure
from keepsight_trackers.engine import WARM_FRAMES, Engine
from keepsight_trackers.frame import Frame


def updates_a_second(engine, config, targets, scene, pictures):
    """Locating and learning, on decoded 720p frames, after some frames to record the graphs."""
    tracks = [engine.start(config, Frame(pictures[0]), scene.box(0)) for _ in range(targets)]
    marks = []
    for index, picture in enumerate(pictures[1:], 1):
        frame = Frame(picture, index * DEFAULT_FRAME_US)
        engine.locate([(track, frame) for track in tracks])  # its read back also waits for the learning before it
        marks.append(time.perf_counter())
        engine.learn(tracks)
    return targets * (len(marks) - 1 - WARM_FRAMES) / (marks[-1] - marks[WARM_FRAMES])


def engine_table(device, counts):
    scene = Scene(frames=2 + 3 * WARM_FRAMES)
    pictures = list(scene)
    print("| Updates a second |", *(f"{count} targets |" for count in counts), "\n|---" + "|---" * len(counts) + "|")
    with untrained_weights():
        for name in (name for name in (ON_A_CPU if device == "cpu" else TRACKERS) if not TRACKERS[name].cpu_only):
            engine, config = Engine(device, batched=True), configure(name)
            engine.load(config)
            rates = [updates_a_second(engine, config, count, scene, pictures) for count in counts]
            print(f"| `{name}` |", *(f"{rate:,.0f} |" for rate in rates), flush=True)


def server_table(device, counts):
    load = Load(Clip.render(), fps=30, seconds=8, tracker="eco-hc")
    print(
        "\n| `eco-hc` cameras, 720p JPEG at 30 fps | Results a second | p50 ms | p99 ms | Dropped |\n"
        + "|---" * 5
        + "|"
    )
    with private_server(["eco-hc"], device=device) as server:
        for count in counts:
            report = run_load(server.address, load, count)
            latencies = f"{report.latency_ms(50):.1f} | {report.latency_ms(99):.1f}"
            print(f"| {count} | {report.throughput:.0f} | {latencies} | {report.drop_share:.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--targets", type=int, nargs="+", default=[1, 16, 256])
    parser.add_argument("--cameras", type=int, nargs="+", default=[16, 32, 64, 100])
    args = parser.parse_args()
    failed = 0
    if args.device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("torch finds no CUDA device")
        print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests/trackers/test_batching.py"]
        failed = subprocess.call(tests)
    cv2.setNumThreads(1)
    engine_table(args.device, args.targets)
    server_table(args.device, args.cameras)
    sys.exit(failed)


if __name__ == "__main__":
    main()
