"""Tokens, TLS and client certificates."""

import asyncio
import ssl
import urllib.request
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.processes import workers
from keepsight import AccessError, AsyncClient, BadInputError, Client, NotFoundError, UnavailableError
from keepsight.cli.access import client_options
from keepsight.connection import Route
from keepsight.credentials import read_tokens
from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1.tracking_pb2_grpc import TrackingServiceStub
from keepsight_server.access import Access
from keepsight_server.settings import Settings
from tests.server.conftest import ANN, BEN, PASSWORD
from tests.serving import BOX, FRAMES, NO_PROXY, expected

STRANGER = "token-of-nobody"


def channel_to(guarded):
    credentials = Route(guarded.address, **guarded.tls).credentials()
    return grpc.secure_channel(guarded.address, credentials, NO_PROXY)


def test_both_sdks_and_the_command_line_get_in_with_a_token_and_a_certificate(guarded, files, monkeypatch):
    async def track():
        async with AsyncClient(guarded.address, token=ANN, **guarded.tls) as client, client.session("kcf") as session:
            await session.add_target(FRAMES[0], BOX)
            assert session.console_url == f"https://{guarded.http}"
            return (await session.update(FRAMES[1])).targets[1]

    assert asyncio.run(track()) == expected(name="kcf")[0]
    from_file = client_options(guarded.address, token_file=files.tokens, **guarded.tls)
    with Client(guarded.address, **from_file) as ben, ben.session("kcf"):
        monkeypatch.setenv("KEEPSIGHT_TOKEN", BEN)
        with Client(guarded.address, **client_options(guarded.address, **guarded.tls)) as also_ben:
            assert len(also_ben.sessions()) == 1


@pytest.mark.parametrize(("token", "cause"), [(None, "needs a token"), (STRANGER, "does not know that token")])
def test_every_method_needs_a_known_token(guarded, token, cause):
    with Client(guarded.address, token=token, **guarded.tls) as client:
        by_id = [lambda: client.get_session("x"), lambda: client.delete_session("x")]
        for method in (client.session, client.trackers, client.sessions, *by_id):
            with pytest.raises(AccessError, match=cause):
                method()


def test_a_token_is_not_enough_without_the_right_certificates(guarded, files):
    for tls in ({}, {"ca": files.ca}, {"ca": files.ca, "cert": files.forged}, {"cert": files.client}):
        with Client(guarded.address, token=ANN, **tls) as client, pytest.raises(UnavailableError, match="TLS"):
            client.trackers()


def test_one_tokens_sessions_are_closed_to_another_even_with_their_secret(guarded):
    with (
        Client(guarded.address, token=ANN, **guarded.tls) as ann,
        Client(guarded.address, token=BEN, **guarded.tls) as ben,
        channel_to(guarded) as channel,
    ):
        session = ann.session("kcf")
        session.add_target(FRAMES[0], BOX)
        assert ([each.id for each in ann.sessions()], ben.sessions()) == ([session.id], [])
        for method in (ben.get_session, ben.delete_session):
            with pytest.raises(NotFoundError):
                method(session.id)
        opening = {"secret": session._exchange.opening.secret, "generation": 9, "resume_generation": 1}
        metadata = Route(guarded.address, BEN).metadata()
        with pytest.raises(grpc.RpcError) as failure:
            next(TrackingServiceStub(channel).Track(iter([pb.TrackRequest(open=opening)]), metadata=metadata))
        assert failure.value.code() is grpc.StatusCode.NOT_FOUND
        assert session.update(FRAMES[1]).recovery is None


def test_probes_need_no_token_and_no_secret_is_shown_anywhere(guarded, files):
    def page(path, context):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        with urllib.request.build_opener(*handlers).open(f"https://{guarded.http}{path}") as response:
            return response.read().decode()

    with channel_to(guarded) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING
    context = ssl.create_default_context(cafile=files.ca)
    page("/readyz", context)
    context.load_cert_chain(files.client)
    [worker] = workers(guarded.pid)
    listings = [
        Path("/proc", str(pid), part)
        for pid, part in [(guarded.pid, "cmdline"), (worker, "cmdline"), (worker, "environ")]
    ]
    shown = page("/metrics", context) + "".join(path.read_text(errors="replace") for path in [files.log, *listings])
    assert "keepsight_store_up 0" in shown
    assert not [secret for secret in (ANN, BEN, STRANGER, PASSWORD) if secret in shown]


@pytest.mark.parametrize("setting", ["listen", "http"])
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "0", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_guard(files, setting, host):
    """Nothing is bound here."""
    exposed, tls = {setting: f"{host}:50051"}, {"tls_cert": files.server, "tls_key": files.server_key}
    for unguarded in ({}, tls):
        with pytest.raises(BadInputError, match=f"--{setting} .* anyone"):
            Access(Settings.load(**exposed, **unguarded))
    guards = [{"token": ANN}, {"client_ca": files.ca, **tls}, {"insecure": True}]
    assert [Access(Settings.load(**exposed, **guard)).needs_token for guard in guards] == [True, False, False]


def test_a_token_does_not_cross_a_network_unencrypted_unless_allowed():
    """Nothing is connected to here."""
    with pytest.raises(BadInputError, match="unencrypted"):
        Route("192.0.2.1:50051", ANN)
    for route in (
        Route("localhost:1", ANN),
        Route("192.0.2.1:1", ANN, tls=True),
        Route("192.0.2.1:1", ANN, insecure=True),
    ):
        assert route.metadata() == (("authorization", f"Bearer {ANN}"),)
        assert ANN not in repr(route)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "tokens").write_bytes(f"# who, and why\r\n{ANN} \r\n\r\n\t{BEN}".encode(encoding))
    assert read_tokens(tmp_path / "tokens") == [ANN, BEN]


def test_unusable_guards_stop_the_server_without_quoting_a_secret(tmp_path, files):
    (tmp_path / "empty").write_text("\n")
    for given, cause in [
        ({"token_file": tmp_path / "empty"}, "holds no token"),
        ({"token_file": tmp_path / "missing"}, "cannot read"),
        ({"token": f"{ANN} {BEN}"}, "no spaces"),
        ({"token": [ANN]}, "token cannot be that"),
        ({"client_ca": files.ca}, "need --tls-cert"),
        ({"tls_cert": files.server}, "unencrypted key"),
        ({"tls_cert": files.client, "client_ca": files.tokens}, "certificate authority"),
    ]:
        with pytest.raises(BadInputError, match=cause) as refusal:
            Access(Settings.load(**given))
        assert ANN not in str(refusal.value)
