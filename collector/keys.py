"""Chooses the key for content digests. Replicas must agree on it to be compared."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from hashlib import blake2s
from pathlib import Path

from prefixwatch.collector.log import log

# Bedrock's short-term keys and OAuth tokens change within the life of a conversation.
_SHORT_LIVED = ("bedrock-api-key-", "sk-ant-oat")


def client_key(api_key: object) -> bytes:
    """Derived one way, so that the credential itself is never kept. Empty if it will not last."""
    if not api_key or not isinstance(api_key, str) or api_key.startswith(_SHORT_LIVED):
        return b""
    return blake2s(api_key.encode(errors="replace"), person=b"api key").digest()


@cache
def machine_key() -> str:
    """Generated once, and kept where only this user can read it."""
    from platformdirs import user_state_path  # slow to import, and seldom needed

    path = user_state_path("prefixwatch") / "key"
    try:
        if not path.exists():
            _create(path)
        if key := path.read_text().strip():
            log.info("PREFIXWATCH_KEY is not set, so digests use the key in %s", path)
            return key
        problem = "the file is empty"
    except (OSError, ValueError) as error:
        problem = str(error)
    log.warning(
        "prefixwatch cannot keep a key in %s (%s), so calls from other processes will be "
        "not_comparable with this one's. Set PREFIXWATCH_KEY.",
        path,
        problem,
    )
    return secrets.token_hex()


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_hex())
        draft.flush()
        # Linking is atomic and never overwrites, so processes that race all read the winner's.
        with suppress(FileExistsError):
            os.link(draft.name, path)
