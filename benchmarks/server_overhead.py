"""CPU time per 720p JPEG frame in the whole server, over that of decoding and tracking alone."""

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

FRAMES = 300
ROUNDS = 7


def alone_ms(tracker, clip):
    tracker.init(simplejpeg.decode_jpeg(clip.frame(0), "BGR"), clip.box)
    began = time.process_time()
    for index in range(1, FRAMES + 1):
        tracker.update(simplejpeg.decode_jpeg(clip.frame(index), "BGR"))
    return (time.process_time() - began) * 1000 / FRAMES


def served_ms(server, clip, send):
    """The front's time and the worker's."""
    with Client(server.address) as client, client.session("eco-hc") as session:
        session.add_target(clip.frame(0), clip.box)
        pids = [server.pid, *workers(server.pid)]
        before = [cpu_seconds(pid) for pid in pids]
        list(send(session, map(clip.frame, range(1, FRAMES + 1))))
        return [(cpu_seconds(pid) - was) * 1000 / FRAMES for pid, was in zip(pids, before, strict=True)]


def main():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    clip, tracker = Clip.render(), keepsight_trackers.create("eco-hc")
    ways = {
        "stream()": lambda session, frames: session.stream(frames),
        "update()": lambda session, frames: map(session.update, frames),
    }
    print(f"Medians of {ROUNDS} alternating rounds of {FRAMES} frames, in CPU ms a frame (at most 1.3x; aim 1.1x)")
    with private_server(["eco-hc"], device="cpu") as server:
        for name, send in ways.items():
            rounds = [(alone_ms(tracker, clip), *served_ms(server, clip, send)) for _ in range(ROUNDS)]
            alone, front, worker = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median((front + worker) / alone for alone, front, worker in rounds)
            print(f"{name}: alone {alone:.2f}; front {front:.2f} + worker {worker:.2f}; {ratio:.2f}x")


if __name__ == "__main__":
    main()
