"""Signs a request for AWS again after it was changed.

The hook meets a request after its client has signed it, and the signature covers the body. Every
Python client signs with botocore, so the hook notes which signer made each signature, and has the
same signer sign the changed request.
"""

import re
from collections.abc import Mapping
from typing import Any

from prefixwatch.collector.fingerprint.memo import Memo

REMEMBERED_SIGNATURES = 2_000

_SERVICES = ("bedrock", "aws-external-anthropic")
_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,]*)")

_signers = Memo(2 * REMEMBERED_SIGNATURES)


class UnknownSignerError(Exception):
    """The request was signed by something other than botocore, so it cannot be changed."""


def note_signer(signer: Any, request: Any) -> None:
    """Call it after one of botocore's signers has signed its `AWSRequest`."""
    if signer._service_name.startswith(_SERVICES):
        _signers.put(request.headers["Authorization"], (signer, type(request), request.url), 1)


def signed_again(method: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    """The headers to replace, in lower case. There are none unless the request was signed."""
    authorization = headers.get("authorization", "")
    if not (signed := _SIGNED_HEADERS.search(authorization)):
        return {}
    if not (known := _signers.get(authorization)):
        raise UnknownSignerError
    signer, request_class, url = known
    covered = {name: headers[name] for name in signed[1].split(";") if name in headers}
    request = request_class(method=method, url=url, headers=covered, data=body)
    signer.add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}
