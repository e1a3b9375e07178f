"""Throughput, scaling and latency of the server with eco-hc and 720p JPEG, beside a plain grpcio server around CSRT.

The load comes from this process, which shares the machine with the server.
"""

import argparse
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from operator import methodcaller
from pathlib import Path

from benchmarks.processes import cpu_seconds, workers
from keepsight import Client
from keepsight.load import Clip, Load, run_load
from keepsight_server.private import private_server

ROOT = Path(__file__).resolve().parents[1]
STREAMS = 8
TURNS_A_ROUND = 6
"""ECO trains on every sixth frame."""


@contextmanager
def baseline_server(python):
    command, environment = [python, ROOT / "benchmarks/baseline_server.py"], {"PYTHONPATH": str(ROOT / "client")}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment) as run:
        yield f"127.0.0.1:{int(run.stdout.readline())}"


def throughputs(addresses, clip, seconds, count):
    """Each server's median frames a second over 8 lossless streams, from alternating rounds."""
    load = Load(clip, fps=0, seconds=seconds, tracker="eco-hc")
    rounds = [[run_load(address, load, STREAMS).throughput for address in addresses] for _ in range(count)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def turn_costs_ms(server, clip, count, turns):
    """Open this many sessions. Then, for each turn in which all send a frame, yield the server's CPU time a frame."""
    with Client(server.address) as client, ThreadPoolExecutor(STREAMS) as senders:
        sessions = [client.session("eco-hc") for _ in range(count)]
        list(senders.map(methodcaller("add_target", clip.frame(0), clip.box), sessions))
        pids = [server.pid, *workers(server.pid)]
        for index in range(1, turns + 1):
            before = cpu_seconds(*pids)
            list(senders.map(methodcaller("update", clip.frame(index)), sessions))
            yield (cpu_seconds(*pids) - before) * 1000 / count


def costs_ms(crowded, quiet, clip, crowd, turns):
    """The cost with a crowd and with 8 sessions, on the same frames. A run of the 8 follows each of its turns."""
    costs = turn_costs_ms(crowded, clip, crowd, turns)
    pairs = [(cost, statistics.mean(turn_costs_ms(quiet, clip, STREAMS, turns))) for cost in costs]
    return map(statistics.mean, zip(*pairs, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="a Python with opencv-contrib and grpcio")
    parser.add_argument("--seconds", type=float, default=4, help="of a throughput run; the others are in proportion")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sessions", type=int, default=200, help="in the crowd")
    arguments = parser.parse_args()
    seconds, crowd = arguments.seconds, arguments.sessions
    clip, cores = Clip.render(), len(os.sched_getaffinity(0))
    with ExitStack() as stack:
        servers = {n: stack.enter_context(private_server(["eco-hc"], workers=n, device="cpu")) for n in {1, 2, cores}}
        addresses = [stack.enter_context(baseline_server(arguments.peers)), *(s.address for s in servers.values())]
        baseline, *ours = throughputs(addresses, clip, seconds, arguments.rounds)
        fps, server = dict(zip(servers, ours, strict=True)), servers[cores]
        print(f"{STREAMS} streams on {cores} cores: {fps[cores]:.0f} frames/s; the CSRT baseline {baseline:.1f}")
        print(f"  {fps[cores] / baseline:.2f}x (at least 3x; aim 5x)")
        print(f"Two workers: {fps[2]:.0f} frames/s; one {fps[1]:.0f}")
        print(f"  {fps[2] / fps[1]:.2f}x (at least 1.5x; aim 1.8x)")

        idle = run_load(server.address, Load(clip, 30, 2.5 * seconds, "eco-hc"), 1).latency_ms(50)
        half = run_load(server.address, Load(clip, fps[cores] / 2 / STREAMS, 5 * seconds, "eco-hc"), STREAMS)
        print(
            f"Half load, {half.throughput:.0f} frames/s from {STREAMS} unsynchronised cameras: "
            f"p50 {half.latency_ms(50):.1f} ms, p99 {half.latency_ms(99):.1f} ms; one idle stream's p50 {idle:.1f} ms"
        )
        print(f"  {half.latency_ms(99) / idle:.2f}x (at most 4x; aim 2x)")

        crowded = stack.enter_context(private_server(["eco-hc"], workers=cores, device="cpu"))
        many, few = costs_ms(crowded, server, clip, crowd, TURNS_A_ROUND * arguments.rounds)
        print(f"{crowd} sessions: {many:.2f} CPU ms a frame; {STREAMS} sessions {few:.2f}")
        print(f"  {many / few:.2f}x (at most 1.3x)")


if __name__ == "__main__":
    main()
