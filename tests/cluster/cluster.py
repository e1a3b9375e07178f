"""docker/compose.cluster.yaml without Docker: real replicas, HAProxy and Valkey, each replica on a loopback address."""

import os
import signal
from contextlib import ExitStack

from benchmarks.processes import workers
from keepsight import Client
from tests.cluster.dns import NameServer
from tests.cluster.programs import DOCKER, Program, Valkey, fetch, find, free_port
from tests.footage import PROGRAM
from tests.serving import eventually, metric

TOKEN = "token-of-the-cluster-tests"
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


class Replica(Program):
    def __init__(self, cluster, host):
        self.host, self.http_address = host, f"{host}:{cluster.http_port}"
        settings = {
            "LISTEN": f"{host}:{cluster.grpc_port}",
            "HTTP": self.http_address,
            "STORE": cluster.store.address,
            "TOKEN": TOKEN,
            "DEVICE": "cpu",
            "WORKERS": "1",
            "WARM": cluster.tracker,
            "LOG_FORMAT": "json",
        }
        environment = {f"KEEPSIGHT_{name}": value for name, value in settings.items()}
        super().__init__([PROGRAM, "serve"], cluster.grpc_port, cluster.folder / f"{host}.log", environment)

    def ready(self):
        return fetch(f"http://{self.http_address}/readyz") is not None

    def streams(self):
        return metric(self, "keepsight_sessions") - metric(self, "keepsight_detached_sessions")

    def drain(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def kill_worker(self):
        [worker] = workers(self.process.pid)
        os.kill(worker, signal.SIGKILL)


class Proxy(Program):
    def __init__(self, cluster, **variables):
        port, status_port = free_port(), free_port()
        self.address, self.http_address = f"127.0.0.1:{port}", f"127.0.0.1:{status_port}"
        variables |= {
            "LISTEN": self.address,
            "STATUS": self.http_address,
            "REPLICAS": "replicas.test",
            "NAMESERVER": cluster.names.address,
            "GRPC_PORT": str(cluster.grpc_port),
            "HTTP_PORT": str(cluster.http_port),
        }
        command = [find("haproxy"), "-db", "-f", DOCKER / "haproxy.cfg"]
        super().__init__(command, status_port, cluster.folder / "haproxy.log", variables)

    def wait_for(self, count):
        """Until it sends new streams to exactly this many replicas."""
        page = f"http://{self.http_address}/metrics?scope=server&no-maint"
        eventually(lambda: fetch(page).count('state="UP"} 1') == count)


class Cluster(ExitStack):
    """It begins with no replica."""

    def __init__(self, folder, tracker="kcf"):
        super().__init__()
        self.folder, self.tracker, self.replicas = folder, tracker, []
        self.grpc_port, self.http_port = free_port(), free_port()
        with ExitStack() as parts:
            self.names = parts.enter_context(NameServer())
            self.store = parts.enter_context(Valkey(folder))
            self.proxy = parts.enter_context(Proxy(self))
            self.push(parts.pop_all())

    def client(self):
        return Client(self.proxy.address, token=TOKEN)

    def add_replica(self):
        self.replicas.append(replica := Replica(self, HOSTS[len(self.replicas)]))
        self.callback(replica.kill)
        self.names.hosts.append(replica.host)
        self.start(replica)
        return replica

    def start(self, replica):
        replica.start()
        self.proxy.wait_for(sum(each.process.poll() is None for each in self.replicas))

    def have(self, count):
        """Make sure that at least this many replicas run, and that all are in use."""
        for replica in self.replicas:
            if replica.process.poll() is not None:
                self.start(replica)
            replica.wait()
        while len(self.replicas) < count:
            self.add_replica()
        self.proxy.wait_for(len(self.replicas))

    def busiest(self):
        return max(self.replicas, key=Replica.streams)

    def restart_each(self):
        for replica in self.replicas:
            replica.drain()
            self.start(replica)
