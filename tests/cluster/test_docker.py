"""What can be checked of docker/ without a Docker engine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.metrics import MetricWrapperBase

from keepsight_server import metrics
from keepsight_server.settings import Settings
from tests.cluster.programs import DOCKER, find, free_port

SECRETS = {"KEEPSIGHT_TOKEN": "a-token", "STORE_PASSWORD": "a-password"}


def run(program, *arguments, check=True, **variables):
    command, environment = [find(program), *arguments], {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(command, cwd=DOCKER, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def compose(*files, **variables):
    options = [f"--file={file}" for file in files]
    return run("docker-compose", *options, f"--env-file={os.devnull}", "config", "--format=json", **variables)


def test_the_dockerfile_passes_hadolint():
    assert run("hadolint", "Dockerfile").stdout == ""


def test_haproxy_takes_its_configuration_with_no_warning():
    run("haproxy", "-c", "-dW", "-f", "haproxy.cfg", REPLICAS="keepsight", NAMESERVER="127.0.0.1:53")


def test_prometheus_takes_its_configuration_and_the_alerts_fire():
    run("promtool", "check", "config", "prometheus/prometheus.yml")
    run("promtool", "test", "rules", Path(__file__).with_name("alerts.yml"))


@pytest.mark.parametrize("base", ["compose.yaml", "compose.cluster.yaml"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist(base, device):
    services = json.loads(compose(base, *["compose.cuda.yaml"] * (device == "cuda"), **SECRETS).stdout)["services"]
    assert services["keepsight"]["build"]["target"] == device
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", ())]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


@pytest.mark.parametrize("base", ["compose.yaml", "compose.cluster.yaml"])
def test_compose_does_not_start_without_a_token(base):
    refused = compose(base, check=False, **SECRETS | {"KEEPSIGHT_TOKEN": ""})
    assert refused.returncode != 0
    assert "KEEPSIGHT_TOKEN" in refused.stderr


def test_the_manifests_fit_the_kubernetes_schemas(tmp_path):
    run("kustomize", "build", ".", "--output", built := tmp_path / "all.yaml")
    assert run("kubernetes-validate", "--strict", built).stdout.count("passed") == built.read_text().count("\nkind: ")


def test_every_variable_given_to_the_server_is_one_of_its_settings():
    text = "".join(path.read_text() for path in [DOCKER / "Dockerfile", *DOCKER.rglob("*.yaml")])
    assert {name.lower() for name in re.findall(r"KEEPSIGHT_(\w+)", text)} <= {*Settings.model_fields, "models"}


def test_the_health_check_tells_a_ready_server_from_none(server):
    def healthy(address):
        check = run(sys.executable, "image/healthcheck.py", check=False, KEEPSIGHT_HTTP=address)
        return check.returncode == 0

    assert healthy(server.http_address)
    assert not healthy(f"127.0.0.1:{free_port()}")


def test_the_manual_lists_every_metric_and_no_other():
    families = [each.describe()[0] for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]
    names = {family.name + "_total" * (family.type == "counter") for family in families}
    assert set(re.findall(r"^\| `(keepsight_\w+)`", (DOCKER.parent / "docs/metrics.md").read_text(), re.M)) == names
