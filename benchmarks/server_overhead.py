"""CPU time per 720p JPEG frame in the whole server, over that of decoding and tracking alone."""

import argparse
import statistics
import time

import cv2
import simplejpeg
import torch

import keepsight_trackers
from benchmarks.processes import cpu_seconds, workers
from keepsight import Client
from keepsight.load import Clip
from keepsight_server.private import private_server


def alone_ms(tracker, clip, frames):
    tracker.init(simplejpeg.decode_jpeg(clip.frame(0), "BGR"), clip.box)
    began = time.process_time()
    for index in range(1, frames + 1):
        tracker.update(simplejpeg.decode_jpeg(clip.frame(index), "BGR"))
    return (time.process_time() - began) * 1000 / frames


def served_ms(server, clip, frames, send):
    """The front's time and the worker's."""
    with Client(server.address) as client, client.session("eco-hc") as session:
        session.add_target(clip.frame(0), clip.box)
        pids = [server.pid, *workers(server.pid)]
        before = [cpu_seconds(pid) for pid in pids]
        list(send(session, map(clip.frame, range(1, frames + 1))))
        return [(cpu_seconds(pid) - was) * 1000 / frames for pid, was in zip(pids, before, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=300, help="in each round")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    frames, count = arguments.frames, arguments.rounds
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    clip, tracker = Clip.render(), keepsight_trackers.create("eco-hc")
    ways = {
        "stream()": lambda session, images: session.stream(images),
        "update()": lambda session, images: map(session.update, images),
    }
    print(f"Medians of {count} alternating rounds of {frames} frames, in CPU ms a frame (at most 1.3x; aim 1.1x)")
    with private_server(["eco-hc"], device="cpu") as server:
        for name, send in ways.items():
            rounds = [(alone_ms(tracker, clip, frames), *served_ms(server, clip, frames, send)) for _ in range(count)]
            alone, front, worker = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median((front + worker) / alone for alone, front, worker in rounds)
            print(f"{name}: alone {alone:.2f}; front {front:.2f} + worker {worker:.2f}; {ratio:.2f}x")


if __name__ == "__main__":
    main()
