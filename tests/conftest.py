import os
from pathlib import Path

import pytest
from hypothesis import settings

from keepsight import Client
from keepsight_server.private import private_server

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real footage beside the checkout."""
    if not (SHARED / "footage").is_dir():
        pytest.skip(f"needs the footage in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def server():
    """A running server that every test may use and none may harm: `.address` and `.http_address`."""
    with private_server(["eco-hc"], device="cpu") as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With KEEPSIGHT_NO_SKIPS set, a skip is a failure, unless it is for want of a GPU."""
    report = yield
    if report.skipped and os.environ.get("KEEPSIGHT_NO_SKIPS") and not item.get_closest_marker("cuda"):
        report.outcome = "failed"
    return report
