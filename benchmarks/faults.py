"""How long each fault of a cluster interrupts 8 live JPEG streams. It needs haproxy and valkey-server on PATH."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from tests.cluster.cameras import Cameras
from tests.cluster.cluster import Cluster
from tests.serving import eventually, metric


def stop_store(cluster):
    cluster.store.kill()
    eventually(lambda: all(metric(replica, "keepsight_store_up") == 0 for replica in cluster.replicas))
    cluster.store.start()


FAULTS = {
    "none": lambda cluster: time.sleep(3),
    "rolling restart": Cluster.restart_each,
    "kill -9 of a replica": lambda cluster: cluster.busiest().kill(),
    "kill -9 of a worker": lambda cluster: cluster.busiest().kill_worker(),
    "the store stops": stop_store,
    "a replica added": Cluster.add_replica,
}


def longest_gap_s(camera):
    """The longest time between two results that were TRACKING and on the target."""
    times = [at for at, result in zip(camera.times, camera.results, strict=True) if camera.on_target(result)]
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", default="eco-hc")
    parser.add_argument("--fps", type=int, default=10)
    arguments = parser.parse_args()
    print(f"Two replicas of one worker; {arguments.tracker} at {arguments.fps} frames a second")
    print("| Fault | Longest gap, s | Sessions recovered |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), arguments.tracker) as cluster:
        for name, strike in FAULTS.items():
            cluster.have(2)
            with Cameras(cluster, arguments.fps) as cameras:
                cameras.go_on(arguments.fps)
                strike(cluster)
                cameras.go_on(arguments.fps)
            recovered = ", ".join(f"{count} {how.name.lower()}" for how, count in cameras.recoveries().items())
            print(f"| {name} | {max(map(longest_gap_s, cameras.all)):.2f} | {recovered or 'none'} |", flush=True)


if __name__ == "__main__":
    main()
