"""Who may use a listener. Every route passes through here, so that none has to guard itself."""

import hmac
from base64 import b64decode
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from prefixwatch.core.errors import SetupError
from prefixwatch.core.otlp import TRACES_PATH
from prefixwatch.core.server.listen import is_loopback
from prefixwatch.core.tokens import ADMIN, SENDING

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)
    public_url: str | None = None
    """Where people reach the page, which a proxy in front may not say in the Host header."""

    def __post_init__(self) -> None:
        if self.token and self.token == self.admin_token:
            raise SetupError(
                f"{ADMIN} must differ from {SENDING}, or every application could read and change "
                "what is stored."
            )


def is_token(offered: str, token: str) -> bool:
    return hmac.compare_digest(
        offered.encode(errors="surrogateescape"), token.encode(errors="surrogateescape")
    )


def access_control(access: Access) -> Middleware:
    """Takes a token as a bearer token or a Basic password. `/healthz` is open."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method not in _SAFE_METHODS:
            _require_same_origin(request, access.public_url)
        if request.path == TRACES_PATH:
            _require_sender(request, access)
        elif request.path != "/healthz":
            _require_admin(request, access)
        return await handler(request)

    return check


def _require_sender(request: web.Request, access: Access) -> None:
    if not access.token:
        _require_local_host(request, SENDING)
    elif not (_offers(request, access.token) or _offers(request, access.admin_token)):
        raise _unauthorized(f"Send {SENDING} as a bearer token.")


def _require_admin(request: web.Request, access: Access) -> None:
    if access.admin_token:
        if not _offers(request, access.admin_token):
            only_sends = f"{SENDING} only sends spans. " if _offers(request, access.token) else ""
            raise _unauthorized(
                f"{only_sends}Send {ADMIN} as a bearer token, or as the password in a browser."
            )
    elif access.token:
        raise web.HTTPForbidden(
            text=f"{SENDING} only sends spans. To open the page, the API and the metrics, give "
            f"the server a second secret as {ADMIN}, and sign in with that."
        )
    else:
        _require_local_host(request, ADMIN)


def _require_local_host(request: web.Request, variable: str) -> None:
    """Stops a web page from reaching a tokenless listener by pointing its own name at loopback."""
    if not is_loopback(request.url.host or ""):
        raise web.HTTPForbidden(text=f"Give the server a {variable} to use it by this host name.")


def _require_same_origin(request: web.Request, public_url: str | None) -> None:
    """A browser adds a remembered password to a form that any other site submits.

    It also says where the request came from: in Sec-Fetch-Site over HTTPS and on loopback, and in
    Origin everywhere. A request with neither is from a program, which no site can steer.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        allowed = site in ("same-origin", "none")
    elif origin := request.headers.get("Origin"):
        own = {request.host, urlsplit(public_url).netloc if public_url else request.host}
        allowed = origin.partition("://")[2].lower() in {host.lower() for host in own}
    else:
        allowed = True
    if not allowed:
        raise web.HTTPForbidden(
            text="A page of another site may change nothing here. If this was prefixwatch's own "
            "page behind a proxy, set PREFIXWATCH_PUBLIC_URL to its address."
        )


def _unauthorized(text: str) -> web.HTTPUnauthorized:
    challenge = {"WWW-Authenticate": 'Basic realm="prefixwatch", charset="UTF-8"'}
    return web.HTTPUnauthorized(text=text, headers=challenge)


def _offers(request: web.Request, token: str | None) -> bool:
    offered = _offered(request.headers.get("Authorization", ""))
    return is_token(offered, token) if token else False


def _offered(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    try:
        return (
            b64decode(credentials).decode().partition(":")[2] if scheme.lower() == "basic" else ""
        )
    except ValueError:
        return ""
