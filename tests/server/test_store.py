import asyncio
import logging
import random
import signal
import sys
from types import SimpleNamespace

import pytest
import trustme
import valkey
from prometheus_client import REGISTRY

from keepsight.errors import BadInputError, CapacityError, NotFoundError, UnavailableError
from keepsight_server import store as store_module
from keepsight_server.archive import Archive
from keepsight_server.session import Identity
from keepsight_server.store import Store, Stored
from tests.cluster.programs import Valkey, free_port


@pytest.fixture
def server(tmp_path):
    with Valkey(tmp_path) as running:
        yield running


def use(address, story, ttl_s=60):
    async def run():
        store = Store(address, ttl_s)
        watching = asyncio.create_task(store.watch())
        try:
            await story(store)
        finally:
            watching.cancel()
            await store.close()

    asyncio.run(asyncio.wait_for(run(), 60))


def at(sequence):
    return Stored(sequence, b"record", b"\0\xff%d" % sequence)


def failures():
    return REGISTRY.get_sample_value("keepsight_store_operations_total", {"operation": "save", "outcome": "failed"})


async def until_up(value):
    while REGISTRY.get_sample_value("keepsight_store_up") != value:
        await asyncio.sleep(0.01)


def test_the_latest_save_wins_in_whatever_order_they_arrive(server):
    async def story(store):
        assert await store.load("me", "camera") is None
        sequences = [*random.Random(0).sample(range(40), 40), 2**53 - 1, 2**53 - 2]
        await asyncio.gather(*(store.save("me", "camera", at(sequence)) for sequence in sequences))
        assert not await store.save("me", "camera", at(9))
        assert await store.load("me", "camera") == at(2**53 - 1)

    use(server.address, story)


def test_another_owner_can_neither_read_replace_nor_forget(server):
    async def story(store):
        await store.save("me", "camera", at(1))
        for owner, session in (("you", "camera"), ("", "camera"), ("mec", "amera")):
            assert await store.load(owner, session) is None
            await store.save(owner, session, at(5))
            await store.forget(owner, session)
        assert await store.load("me", "camera") == at(1)

    use(server.address.replace("valkey:", "redis:"), story)


def test_a_late_save_does_not_bring_back_a_forgotten_session(server):
    async def story(store):
        await store.save("me", "camera", at(1))
        await store.forget("me", "camera")
        assert not await store.save("me", "camera", at(2))
        assert await store.load("me", "camera") is None

    use(server.address, story)


def test_everything_expires(server):
    async def story(store):
        assert await store.save("me", "camera", at(1))
        await store.forget("me", "other")
        await asyncio.sleep(0.3)
        assert await store.load("me", "camera") is None

    use(server.address, story, ttl_s=0.1)
    with valkey.from_url(server.address) as client:
        assert client.keys() == []


async def after_a_break(store, save):
    """An archive that has finished with a session whose first stream broke, and which saves as `save` does."""
    archive, identity = Archive(store), Identity("me", "camera")
    archive.save_soon(
        SimpleNamespace(identity=identity, id=identity.id, generation=1, connected=False, ended=False, save=save)
    )
    await archive.hand_over([], UnavailableError())
    return archive, identity


def test_a_save_that_the_client_overtook_is_not_taken_for_the_end_of_its_next_stream(server):
    async def story(store):
        archive, identity = await after_a_break(store, lambda: asyncio.sleep(0, at(1)))
        assert await archive.load(identity, 1) == at(1)
        await after_a_break(store, lambda: asyncio.sleep(0, at(2)))
        with pytest.raises(NotFoundError):
            await archive.load(identity, 2)

    use(server.address, story)


def test_a_session_too_large_to_save_counts_as_a_failed_save(server, caplog):
    async def refuse():
        raise CapacityError("too large")

    before = failures()
    use(server.address, lambda store: after_a_break(store, refuse))
    assert failures() == before + 1
    assert "not saved: too large" in caplog.text


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_a_store_that_fails_is_reported_once_and_found_again(server, fault, monkeypatch, caplog):
    monkeypatch.setattr(store_module, "PING_S", 0.02)
    monkeypatch.setattr(store_module, "OPERATION_S", 1)
    caplog.set_level(logging.INFO)

    async def story(store):
        await until_up(1)
        before = failures()
        server.kill() if fault == "killed" else server.process.send_signal(signal.SIGSTOP)
        calls = [store.save("me", "camera", at(1)), store.save("me", "camera", at(2)), store.load("me", "camera")]
        assert await asyncio.gather(*calls, store.forget("me", "other"), until_up(0)) == [False, False, *[None] * 3]
        assert failures() == before + 2
        server.start() if fault == "killed" else server.process.send_signal(signal.SIGCONT)
        await until_up(1)
        assert await store.save("me", "camera", at(3))

    use(server.address, story)
    assert caplog.text.count("fails to save") == caplog.text.count("can save again") == 1
    assert Valkey.PASSWORD not in caplog.text


def test_the_first_save_after_the_store_restarts_is_kept(server):
    async def story(store):
        await asyncio.gather(*(store.save("me", "camera", at(sequence)) for sequence in range(4)))
        server.kill()
        server.start()
        assert all(await asyncio.gather(*(store.save("me", f"camera {n}", at(1)) for n in range(4))))

    use(server.address, story)


def test_a_wrong_password_is_reported_and_not_shown(server, caplog):
    async def story(store):
        assert not await store.save("me", "camera", at(1))
        assert str(store) == f"valkey://127.0.0.1:{server.port}"

    use(server.address.replace(Valkey.PASSWORD, "hunter2"), story)
    assert "invalid username-password" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", True), ("other.test", False)])
def test_a_stores_certificate_must_be_for_its_address(tmp_path, name, trusted, caplog):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "store.pem")

    async def story(store):
        assert await store.save("me", "camera", at(1)) is trusted

    with Valkey(
        tmp_path, "--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"
    ):
        use(f"valkeys://:{Valkey.PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={ca}", story)
    assert ("mismatch" in caplog.text) is not trusted


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "valkey://:hunter2/x@127.0.0.1",
        "valkey://hunter2:1#@127.0.0.1",
        "valkey://:hunter2@127.0.0.1:port",
        "valkey://127.0.0.1?hunter2=1",
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(address):
    with pytest.raises(BadInputError, match="address must be") as refusal:
        Store(address, 60)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "valkey.asyncio", None)
    with pytest.raises(BadInputError, match="`store` extra"):
        Store("valkey://127.0.0.1", 60)
