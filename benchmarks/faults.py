"""How long each fault of a cluster interrupts 8 live JPEG streams. It needs haproxy and valkey-server on PATH."""

import argparse
import itertools
import signal
import tempfile
import time
from pathlib import Path

from keepsight_trackers import DEFAULT_TRACKER
from tests.cluster.cameras import Cameras
from tests.cluster.cluster import Cluster
from tests.serving import eventually, metric


def stop_store(cluster):
    cluster.store.kill()
    eventually(lambda: all(metric(replica, "keepsight_store_up") == 0 for replica in cluster.replicas))
    cluster.store.start()


def restart_proxy(cluster):
    cluster.proxy.kill()
    cluster.proxy.start()


FAULTS = {
    "None": lambda cluster: time.sleep(3),
    "Rolling restart of every replica": Cluster.restart_each,
    "`kill -9` of a replica": lambda cluster: cluster.busiest().kill(),
    "`kill -9` of a worker": lambda cluster: cluster.busiest().kill_worker(),
    "The store stops": stop_store,
    "The proxy is killed and started again": restart_proxy,
    "A replica is added": Cluster.add_replica,
    "A replica freezes": lambda cluster: cluster.busiest().process.send_signal(signal.SIGSTOP),
}


def longest_gap_s(camera):
    """The longest time between two results that were TRACKING and on the target."""
    times = [at for at, result in zip(camera.times, camera.results, strict=True) if camera.on_target(result)]
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", default=DEFAULT_TRACKER)
    parser.add_argument("--fps", type=int, default=30)
    parser.add_argument("--only", default="", metavar="WORD", help="the faults whose names have this word")
    arguments = parser.parse_args()
    print(f"Two replicas of one worker; {arguments.tracker} at {arguments.fps} frames a second")
    print("| Fault | Longest gap, s | Sessions recovered |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), arguments.tracker) as cluster:
        for name, strike in FAULTS.items():
            if arguments.only not in name:
                continue
            cluster.have(2)
            with Cameras(cluster, arguments.fps) as cameras:
                cameras.go_on(arguments.fps)
                strike(cluster)
                cameras.go_on(arguments.fps)
            recovered = ", ".join(f"{count} {how.name.lower()}" for how, count in cameras.recoveries().items())
            print(f"| {name} | {max(map(longest_gap_s, cameras.all)):.2f} | {recovered or 'none'} |", flush=True)


if __name__ == "__main__":
    main()
