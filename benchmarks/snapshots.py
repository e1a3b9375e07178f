"""The size of a target's snapshot, and the CPU time to save and restore it: `python -m benchmarks.snapshots`."""

import argparse
import time
import timeit

from benchmarks.untrained import untrained_weights
from keepsight.scene import Scene
from keepsight_trackers import TRACKERS, configure, snapshot
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame


def least_ms(work):
    return 1000 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5))


def row(name, targets):
    scene, engine, config = Scene(640, 360), Engine(), configure(name)
    frame = Frame(scene.frame(0))
    tracks = {number: engine.start(config, frame, scene.box(0)) for number in range(targets)}
    data = snapshot.save(engine, config, tracks)
    save_ms = least_ms(lambda: snapshot.save(engine, config, tracks))
    restore_ms = least_ms(lambda: snapshot.read(data).restore(engine))
    return f"| `{name}` | {len(data) / 1e6 / targets:.2f} | {save_ms / targets:.1f} | {restore_ms / targets:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trackers", nargs="*", default=list(TRACKERS))
    parser.add_argument("--targets", type=int, default=1, help="in the snapshot; the figures are for each")
    arguments = parser.parse_args()
    print("| Tracker | MB | ms to save | ms to restore |\n|---|---|---|---|")
    with untrained_weights():
        for name in arguments.trackers:
            print(row(name, arguments.targets), flush=True)


if __name__ == "__main__":
    main()
