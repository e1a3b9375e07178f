"""Live cameras send three times what the server can do, for a minute: the age of results and memory must stay flat."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.processes import memory_mb
from keepsight.load import SETTLE_S, Clip, Load, run_load
from keepsight_server.private import private_server

CAMERAS = 8
PARTS = 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds, clip = parser.parse_args().seconds, Clip.render()
    with private_server(["eco-hc"], device="cpu") as server, ThreadPoolExecutor(1) as thread:
        capacity = run_load(server.address, Load(clip, 0, min(seconds, 4), "eco-hc"), CAMERAS).throughput
        load = Load(clip, 3 * capacity / CAMERAS, seconds, "eco-hc")
        running, memory = thread.submit(run_load, server.address, load, CAMERAS), []
        time.sleep(SETTLE_S)
        for _ in range(PARTS):
            time.sleep(seconds / PARTS)
            memory.append(memory_mb(server.pid))
        report = running.result()
    print(f"One worker does {capacity:.0f} frames/s. {CAMERAS} live cameras sent {load.fps * CAMERAS:.0f} frames/s;")
    print(f"{report.throughput:.0f} a second were tracked, and {report.drop_share:.0%} dropped.")
    for part, (ages, megabytes) in enumerate(zip(np.array_split(report.latencies_ms, PARTS), memory, strict=True), 1):
        p50, p99 = np.percentile(ages, [50, 99])
        print(f"part {part} of {PARTS}: age p50 {p50:.0f} ms, p99 {p99:.0f} ms; server memory {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
