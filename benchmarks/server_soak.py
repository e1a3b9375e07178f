"""The server's memory over 100,000 frames of 720p JPEG, with sessions coming and going."""

import argparse
import random
import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.processes import memory_mb
from keepsight import Client
from keepsight.load import Clip
from keepsight_server.private import private_server

AT_ONCE = 8
PARTS = 10


def visit(server, clip, frames):
    """One session on its own connection, from open to close. Gives the server's memory at its last frame."""
    with Client(server.address) as client, client.session("eco-hc") as session:
        session.add_target(clip.frame(0), clip.box)
        for result in session.stream(map(clip.frame, range(1, frames + 1))):
            if result.error:
                raise result.error
        return memory_mb(server.pid)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    frames = parser.parse_args().frames
    clip, chance, memory, sessions = Clip.render(), random.Random(0), [], 0
    with private_server(["eco-hc"], workers=2, device="cpu") as server, ThreadPoolExecutor(AT_ONCE) as visitors:
        for part in range(1, PARTS + 1):
            lengths = []
            while (left := frames // PARTS - sum(lengths)) > 0:
                lengths.append(min(chance.randint(20, 400), left))
            memory.append(statistics.median(visitors.map(lambda length: visit(server, clip, length), lengths)))
            sessions += len(lengths)
            print(f"{part * frames // PARTS:>7,} frames, {sessions:>3} sessions: {memory[-1]:.0f} MB", flush=True)
    print(f"Growth from the first tenth to the last: {memory[-1] / memory[0] - 1:+.1%} (under 5%)")


if __name__ == "__main__":
    main()
