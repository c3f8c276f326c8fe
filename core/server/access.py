"""Who may use a listener."""

import hmac
from base64 import b64decode

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from prefixwatch.core.server.listen import is_loopback


def is_token(offered: str, token: str) -> bool:
    return hmac.compare_digest(
        offered.encode(errors="surrogateescape"), token.encode(errors="surrogateescape")
    )


def require_local_host(request: web.BaseRequest) -> None:
    """Stops a web page from reaching a tokenless listener by pointing its own name at loopback."""
    if not is_loopback(request.url.host or ""):
        raise web.HTTPForbidden(text="Set PREFIXWATCH_TOKEN to serve under this host name.")


def access_control(token: str | None) -> Middleware:
    """Takes the token as a bearer token or a Basic password. `/healthz` is open."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/healthz":
            pass
        elif not token:
            require_local_host(request)
        elif not is_token(_offered(request.headers.get("Authorization", "")), token):
            raise web.HTTPUnauthorized(
                text="Send PREFIXWATCH_TOKEN as a bearer token, or as the password in a browser.",
                headers={"WWW-Authenticate": 'Basic realm="prefixwatch", charset="UTF-8"'},
            )
        return await handler(request)

    return check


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
