"""Chooses the key for content digests. Replicas must agree on it to be compared."""

import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from hashlib import blake2s
from pathlib import Path

from prefixwatch.collector.export.destination import Destination
from prefixwatch.collector.export.state import state_folder
from prefixwatch.collector.log import log
from prefixwatch.core import settings

# Bedrock's short-term keys and OAuth tokens change within the life of a conversation.
_SHORT_LIVED = ("bedrock-api-key-", "sk-ant-oat")
# So begin the API keys of Anthropic and of gateways such as LiteLLM, and Bedrock's long-term keys.
_API_KEYS = ("sk-", "ABSK")


class Keys:
    """Prefers what all the replicas of a service must share anyway, in order to send spans."""

    def __init__(self, destination: Destination | None) -> None:
        """There is no destination if the application's own provider exports the spans."""
        self.setting = settings.read("KEY") or ""
        self.token = settings.read("TOKEN") or ""
        if destination and not self.token:
            self.token = destination.authorization.split(" ")[-1]
        # Only this machine can send to a server without a token. But an OpenTelemetry Collector
        # on loopback is likely to be one of many, each beside a replica.
        self.one_machine = bool(destination and destination.is_loopback and not destination.is_otel)

    def choose(self, from_api_key: bytes = b"") -> bytes | str:
        if self.setting:
            return self.setting
        if self.token:
            return blake2s(self.token.encode(errors="replace"), person=b"token").digest()
        return from_api_key if from_api_key and not self.one_machine else machine_key()


def shared_key() -> bytes | str:
    """The key that a hook with this environment uses, unless that is from its API key."""
    return Keys(Destination()).choose()


def client_key(api_key: object) -> bytes:
    """Derived one way, so that the credential itself is never kept. Empty if it will not last."""
    if not api_key or not isinstance(api_key, str) or api_key.startswith(_SHORT_LIVED):
        return b""
    return blake2s(api_key.encode(errors="replace"), person=b"api key").digest()


def key_from_headers(headers: Mapping[str, str]) -> bytes:
    """A bearer token counts only if it looks like an API key. Any other may be renewed hourly."""
    bearer = headers.get("authorization", "").partition(" ")[2]
    return client_key(headers.get("x-api-key") or (bearer if bearer.startswith(_API_KEYS) else ""))


@cache
def machine_key() -> str:
    """Generated once, and kept where only this user can read it."""
    path = state_folder() / "key"
    try:
        if not path.exists():
            _create(path)
        if key := path.read_text().strip():
            log.info("Neither PREFIXWATCH_KEY nor a token is set, so the key is in %s", path)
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
