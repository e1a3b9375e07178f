"""Succeeds if the server in this container is ready."""

import http.client
import os
import ssl
import sys

port = int(os.environ["KEEPSIGHT_HTTP"].rpartition(":")[2])
if os.environ.get("KEEPSIGHT_TLS_CERT"):
    # The certificate names the server's public address, and nothing secret is sent.
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=4, context=context)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=4)
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
