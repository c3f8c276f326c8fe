"""Takes TLS and SASL logins in front of a broker's plain listener, as a hosted Kafka does."""

import json
import select
import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlencode

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from kafka.protocol.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)

from prefixwatch.core.server.listen import Address

AWS_KEY, AWS_SECRET, AWS_REGION = "AKIDFAKE", "a-fake-secret", "eu-west-1"
_AUTHENTICATION_FAILED = 58


def is_signed_for_msk(payload):
    """Whether botocore, which shares no code with the client's signer, signs it the same way."""
    fields = json.loads(payload)
    query = {
        "Action": "kafka-cluster:Connect",
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"{AWS_KEY}/{fields['x-amz-date'][:8]}/{AWS_REGION}"
        "/kafka-cluster/aws4_request",
        "X-Amz-Date": fields["x-amz-date"],
        "X-Amz-Expires": fields["x-amz-expires"],
        "X-Amz-SignedHeaders": "host",
    }
    request = AWSRequest("GET", f"https://{fields['host']}/?{urlencode(query)}")
    request.context["timestamp"] = fields["x-amz-date"]
    signer = SigV4QueryAuth(Credentials(AWS_KEY, AWS_SECRET), "kafka-cluster", AWS_REGION)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return signer.signature(text, request) == fields["x-amz-signature"]


@contextmanager
def login_front(broker, accepts):
    """Gives the list of logins that it has been offered. `accepts` judges each."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(broker.cert, broker.key)
    offered = []

    class Handler(BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError, EOFError),
                tls.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(Address.parse(broker.addresses["FRONTED"])) as behind,
            ):
                if _log_in(client, behind, lambda login: offered.append(login) or accepts(login)):
                    _relay(client, behind)

    class Server(ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Server(Address.parse(broker.front_address), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield offered
        server.shutdown()


def _log_in(client, behind, accepts):
    while True:
        frame = _frame(client)
        key, version, correlation = struct.unpack_from(">hhi", frame, 4)
        if key == SaslHandshakeRequest.API_KEY:
            mechanism = SaslHandshakeRequest.decode(
                frame, version, header=True, framed=True
            ).mechanism
            _send(client, SaslHandshakeResponse(mechanisms=[mechanism]), version, correlation)
        elif key == SaslAuthenticateRequest.API_KEY:
            request = SaslAuthenticateRequest.decode(frame, version, header=True, framed=True)
            if accepts(bytes(request.auth_bytes)):
                _send(client, SaslAuthenticateResponse(auth_bytes=b"{}"), version, correlation)
                return True
            # Corked, the refusal and the hanging up arrive together, as they do at a busy client.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            refusal = SaslAuthenticateResponse(error_code=_AUTHENTICATION_FAILED)
            _send(client, refusal, version, correlation)
            return False
        else:
            behind.sendall(frame)
            client.sendall(_frame(behind))


def _send(client, response, version, correlation):
    response.API_VERSION = version
    response.with_header(correlation_id=correlation)
    client.sendall(response.encode(header=True, framed=True))


def _frame(connection):
    frame = b""
    while missing := 4 + (int.from_bytes(frame[:4]) if len(frame) >= 4 else 0) - len(frame):
        if not (data := connection.recv(missing)):
            raise EOFError
        frame += data
    return frame


def _relay(client, behind):
    while True:
        for source in select.select([client, behind], [], [])[0]:
            if not (data := source.recv(2**20)):
                return
            (behind if source is client else client).sendall(data)
