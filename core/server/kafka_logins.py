"""The logins to Kafka that need more than a password: OAuth, and Amazon MSK's IAM."""

import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import requests
from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

TOKEN_SECONDS = 5
"""How long the token endpoint may take. The client's network thread waits for it."""
_ASSUMED_LIFETIME_SECONDS = 60


class NoCredentials(SaslAuthenticationFailedError):  # type: ignore[misc]
    """There was nothing to offer the broker. The only argument says why, and holds no secret."""


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: Mapping[str, str]) -> None:
        self._extensions = extensions

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


class TokenFile(_Tokens):
    """It is read at every login, because Kubernetes and others replace it before it expires."""

    def __init__(self, path: str, extensions: Mapping[str, str]) -> None:
        super().__init__(extensions)
        self._path = Path(path)

    def token(self) -> str:
        try:
            return self._path.read_text("ascii", "replace").strip()
        except OSError as error:
            raise NoCredentials(f"Cannot read {self._path}: {error.strerror}.") from error


class ClientCredentials(_Tokens):
    """OAuth 2.0's client credentials grant (RFC 6749, section 4.4)."""

    def __init__(
        self, url: str, client: str, secret: str, scope: str | None, extensions: Mapping[str, str]
    ) -> None:
        super().__init__(extensions)
        self._url, self._login = url, (quote_plus(client), quote_plus(secret))
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._lock = threading.Lock()
        self._token, self._renew_at = "", -float("inf")

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                self._token, lifetime = self._fetch()
                # A connection logs in again shortly before its token ends, and needs a new one.
                self._renew_at = now + lifetime / 2
            return self._token

    def _fetch(self) -> tuple[str, float]:
        try:
            response = requests.post(
                self._url,
                self._form,
                auth=self._login,
                timeout=TOKEN_SECONDS,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise NoCredentials(
                f"The token endpoint at --kafka-oauth-url does not answer ({type(error).__name__})."
            ) from error
        answer: dict[str, Any] = {}
        try:
            answer = dict(response.json())
            lifetime = float(answer.get("expires_in", _ASSUMED_LIFETIME_SECONDS))
            return str(answer["access_token"]), lifetime
        except (KeyError, TypeError, ValueError):
            reason = repr(str(answer["error"])[:100]) if "error" in answer else "no token"
            raise NoCredentials(
                f"The token endpoint answered {response.status_code} with {reason}. Check "
                "--kafka-oauth-url and -scope, --kafka-user and PREFIXWATCH_KAFKA_PASSWORD."
            ) from None


def require_aws_credentials() -> None:
    """kafka-python signs with what botocore finds, but fails obscurely if that is nothing."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise NoCredentials("Set AWS_DEFAULT_REGION to the region of the MSK cluster.")
        if not (credentials := session.get_credentials()):
            raise NoCredentials(
                "MSK IAM found no AWS credentials. Give the process a role, AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise NoCredentials(f"MSK IAM cannot get AWS credentials: {error}") from error
