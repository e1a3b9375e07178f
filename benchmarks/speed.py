"""Trackers' CPU time on one core against OpenCV's, in one run: `python -m benchmarks.speed [TRACKER ...]`.

Both sides get the same decoded frames, the first 61 of each sequence, and take turns. Learning is included.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy import FOOTAGE, ON_A_CPU, parse
from keepsight_trackers import Tracker
from keepsight_trackers.evaluation import find_sequences

PEERS = {"kcf": "kcf", "boost": "boosting", "semiboost": "boosting", "siamrpn": "nano", "nanotrack": "nano"}


def peer_of(variant):
    return PEERS.get(parse(variant).name.partition("-")[0], "csrt")


def time_ours(tracker, frames, box):
    """CPU seconds to start, and to follow."""
    began = time.process_time()
    tracker.init(frames[0], box)
    start, seconds = time.process_time() - began, 0.0
    for frame in map(np.array, frames[1:]):  # the copy leaves it in the cache, as a decoder does
        began = time.process_time()
        tracker.update(frame)
        seconds += time.process_time() - began
    return start, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trackers", nargs="*", default=ON_A_CPU, help="each a name, then any KEY=VALUE")
    parser.add_argument("--footage", type=Path, default=FOOTAGE)
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="an interpreter with opencv-contrib")
    parser.add_argument("--nano", default="../shared/weights", help="the folder of TrackerNano's two ONNX files")
    parser.add_argument("--frames", type=int, default=61)
    parser.add_argument("--every", type=int, default=1, help="take only every nth sequence")
    args = parser.parse_args()

    cv2.setNumThreads(1)
    trackers = {name: Tracker(parse(name)) for name in args.trackers}
    sequences = find_sequences(args.footage)[:: args.every]
    for tracker in trackers.values():
        time_ours(tracker, list(islice(sequences[0].frames(), 8)), sequences[0].start[1])
    ours, starts, theirs, count = Counter(), Counter(), Counter(), 0
    command = [args.peers, Path(__file__).with_name("opencv_peer.py"), args.nano]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer_process,
        tempfile.NamedTemporaryFile(suffix=".npy") as clip,
    ):
        for sequence in sequences:
            skipped, box = sequence.start
            frames = np.array(list(islice(sequence.frames(), skipped, skipped + args.frames)))
            np.save(clip.name, frames)
            count += len(frames) - 1
            for peer in set(map(peer_of, trackers)):
                print(json.dumps({"peer": peer, "frames": clip.name, "box": box}), file=peer_process.stdin, flush=True)
                theirs[peer] += float(peer_process.stdout.readline())
            for name, tracker in trackers.items():
                start, seconds = time_ours(tracker, frames, box)
                starts[name] += start
                ours[name] += seconds

    print(f"{len(sequences)} sequences, {count} frames")
    print(
        "| Tracker | ms a frame | Peer | Peer's ms | Times faster | ms to start | In peer's frames |\n"
        + "|---" * 7
        + "|"
    )
    for name in trackers:
        frame, peer, start = ours[name] / count, theirs[peer_of(name)] / count, starts[name] / len(sequences)
        print(
            f"| `{name}` | {frame * 1e3:.2f} | {peer_of(name)} | {peer * 1e3:.2f} | {peer / frame:.2f} "
            f"| {start * 1e3:.1f} | {start / peer:.1f} |"
        )


if __name__ == "__main__":
    main()
