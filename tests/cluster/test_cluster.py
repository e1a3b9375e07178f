"""Faults under 8 live JPEG streams, behind the HAProxy of docker/. `benchmarks.faults` times the same ones."""

import json
import re
import signal
from urllib.parse import urlencode

import pytest
import trustme

from keepsight import AccessError, BadOptionError, Client, Recovery
from tests.cluster.cameras import COUNT, Cameras
from tests.cluster.cluster import TOKEN, Proxy
from tests.cluster.programs import DOCKER, Valkey, fetch
from tests.serving import eventually, metric

pytestmark = pytest.mark.usefixtures("prometheus")  # started first, so that it sees the faults


def assert_models_kept(cluster, cameras):
    assert not cameras.errors()
    with cluster.client() as client:
        for camera in cameras.all:
            assert [result.targets for result in camera.results] == camera.undisturbed(client)


def test_a_replica_added_disturbs_no_stream_and_takes_new_ones(cluster):
    cluster.have(1)
    with Cameras(cluster) as cameras:
        added = cluster.add_replica()
        cameras.go_on()
        with cluster.client() as client:
            for _ in range(40):
                client.session("kcf")
            assert 0 < added.streams() < 40
    assert not cameras.recoveries()
    assert_models_kept(cluster, cameras)


def test_a_rolling_restart_keeps_every_model(cluster):
    cluster.have(2)
    with Cameras(cluster) as cameras:
        cluster.restart_each()
        cameras.go_on()
    for camera in cameras.all:
        assert set(camera.session.recoveries) == {Recovery.RESTORED}
    assert_models_kept(cluster, cameras)

    logs = "".join(replica.log.read_text() for replica in cluster.replicas)
    named = {json.loads(line).get("session") for line in logs.splitlines()}
    assert named >= {camera.session.id for camera in cameras.all}
    for secret in (TOKEN, Valkey.PASSWORD):
        assert secret not in logs + cluster.proxy.log.read_text()


def test_when_the_store_stops_tracking_goes_on_and_a_metric_says_so(cluster):
    cluster.have(2)

    def store_is(up):
        return all(metric(replica, "keepsight_store_up") == up for replica in cluster.replicas)

    with Cameras(cluster) as cameras:
        eventually(lambda: store_is(1))
        cluster.store.kill()
        try:
            eventually(lambda: store_is(0))
            cameras.go_on()
            with Cameras(cluster):
                assert sum(replica.streams() for replica in cluster.replicas) == 2 * COUNT
        finally:
            cluster.store.start()
        eventually(lambda: store_is(1))
    assert not cameras.recoveries()
    assert_models_kept(cluster, cameras)


def test_a_proxy_that_dies_costs_no_model(cluster):
    cluster.have(2)
    with Cameras(cluster) as cameras:
        cluster.proxy.kill()
        cluster.proxy.start()
        cameras.go_on(results=5)
    assert cameras.recoveries().total() == COUNT
    assert Recovery.RESTARTED not in cameras.recoveries()
    assert_models_kept(cluster, cameras)


def test_the_proxy_can_end_tls(cluster, tmp_path):
    cluster.have(1)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "proxy.pem")
    with Proxy(cluster, TLS_PEM=str(pem)) as proxy:
        proxy.wait_for(len(cluster.replicas))
        with Client(proxy.address, token=TOKEN, ca=ca) as client, client.session("kcf") as session:
            assert client.get_session(session.id).tracker == "kcf"


def test_refusals_keep_their_words_through_the_proxy(cluster):
    cluster.have(1)
    with Client(cluster.proxy.address) as stranger, cluster.client() as client:
        for _ in range(10):
            with pytest.raises(AccessError, match="token"):
                stranger.session("kcf")
            with pytest.raises(AccessError, match="token"):
                stranger.trackers()
            with pytest.raises(BadOptionError, match="no tracker 'tld'"):
                client.session("tld")


def test_every_query_of_the_dashboard_and_the_alerts_finds_data(cluster, prometheus):
    def ask(path, **parameters):
        return json.loads(fetch(f"http://{prometheus}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def unanswered():
        found = {query: ask("query", query=query)["result"] for query in queries}
        return [query for query, series in found.items() if all(each["value"][1] == "NaN" for each in series)]

    cluster.have(1)
    panels = json.loads((DOCKER / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    with Cameras(cluster):
        [group] = ask("rules")["groups"]
        # An alert finds nothing while all is well, so each series that it reads is asked for instead.
        queries += [name for rule in group["rules"] for name in re.findall(r"keepsight_\w+(?:{.*?})?", rule["query"])]
        try:
            eventually(lambda: not unanswered(), timeout=20)
        finally:
            assert unanswered() == []


@pytest.mark.parametrize("fault", ["replica frozen", "worker killed", "replica killed"])
def test_after_a_crash_every_target_is_tracked_again_with_no_new_click(cluster, fault):
    cluster.have(2)
    with Cameras(cluster) as cameras:
        victim = cluster.busiest()
        struck = victim.streams()
        match fault:
            case "worker killed":
                victim.kill_worker()
            case "replica frozen":
                victim.process.send_signal(signal.SIGSTOP)
            case "replica killed":
                victim.kill()
        try:
            cameras.go_on(results=5)
        finally:
            victim.process.send_signal(signal.SIGCONT)
    assert cameras.recoveries() == {Recovery.RESTARTED: struck}
    assert not cameras.errors()
