import os
import subprocess
from types import SimpleNamespace

import grpc
import pytest
import trustme

from tests.cluster.programs import free_port
from tests.footage import PROGRAM
from tests.serving import NO_PROXY, eventually

ANN, BEN = "token-of-ann", "token-of-ben"
PASSWORD = "password-of-the-store"


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address, NO_PROXY) as channel:
        yield channel


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("access"), trustme.CA()
    own, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("camera.example")
    contents = {
        "ca": authority.cert_pem.bytes(),
        "server": own.cert_chain_pems[0].bytes(),
        "server_key": own.private_key_pem.bytes(),
        "client": client.private_key_and_cert_chain_pem.bytes(),
        "forged": trustme.CA().issue_cert("camera.example").private_key_and_cert_chain_pem.bytes(),
        "tokens": f"{BEN}\n".encode(),
    }
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return SimpleNamespace(log=folder / "log", **{name: folder / name for name in contents})


@pytest.fixture(scope="session")
def guarded(files):
    """`keepsight serve` with every guard on, and a store that is not there."""
    address, http = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    command = [PROGRAM, "serve", "--device", "cpu"]
    command += ["--listen", address, "--http", http, "--workers", "1", "--warm", "kcf", "--token-file", files.tokens]
    command += ["--tls-cert", files.server, "--tls-key", files.server_key, "--client-ca", files.ca]
    secrets = {"KEEPSIGHT_TOKEN": ANN, "KEEPSIGHT_STORE": f"valkey://:{PASSWORD}@127.0.0.1:{free_port()}"}
    with files.log.open("w") as log, subprocess.Popen(command, env=os.environ | secrets, stderr=log) as process:
        try:
            eventually(lambda: "serving on" in files.log.read_text() or process.poll() is not None)
            yield SimpleNamespace(
                address=address, http=http, pid=process.pid, tls={"ca": files.ca, "cert": files.client}
            )
        finally:
            process.terminate()
