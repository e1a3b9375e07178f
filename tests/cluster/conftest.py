import json

import pytest

from tests.cluster.cluster import HOSTS, Cluster
from tests.cluster.programs import DOCKER, Program, find, free_port


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Tests may harm it, so each asks for the replicas that it needs with `have`."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def prometheus(cluster):
    """The address of a Prometheus that scrapes the cluster and holds the alert rules."""
    port, settings = free_port(), cluster.folder / "prometheus.yml"
    jobs = {"keepsight": [f"{host}:{cluster.http_port}" for host in HOSTS], "haproxy": [cluster.proxy.http_address]}
    scrapes = [{"job_name": job, "static_configs": [{"targets": targets}]} for job, targets in jobs.items()]
    rules = [str(DOCKER / "prometheus/alerts.yml")]
    settings.write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "rule_files": rules, "scrape_configs": scrapes})
    )
    command = [
        find("prometheus"),
        f"--config.file={settings}",
        f"--storage.tsdb.path={cluster.folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with Program(command, port, cluster.folder / "prometheus.log"):
        yield f"127.0.0.1:{port}"
