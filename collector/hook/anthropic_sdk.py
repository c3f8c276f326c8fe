"""Watches the Anthropic SDK.

`_attempt_request` runs once for each HTTP attempt of every client, whenever it was made and
whatever its platform. `_build_request` runs inside it, after a platform has rewritten the request
and before it is signed. The SDK's public middleware would miss existing clients, and merely adding
one changes the bytes of Bedrock's raw streams.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import Any

import httpx2
from anthropic import APIConnectionError, _base_client

from prefixwatch.collector.call import Call
from prefixwatch.collector.hook.attempt import Attempt, observers
from prefixwatch.collector.hook.httpx_tee import watch_response
from prefixwatch.collector.hook.options import options as hook_options
from prefixwatch.collector.hook.patch import Method, Patches
from prefixwatch.collector.keys import client_key
from prefixwatch.collector.log import contained
from prefixwatch.collector.rewrite import beta
from prefixwatch.collector.rewrite.recovery import Amended, Recoverable
from prefixwatch.collector.wire.routes import BEDROCK, CLAUDE_ON_AWS, FOUNDRY, find_route
from prefixwatch.collector.wire.values import as_text, dig

# These use the Claude API's paths, so behind a gateway only the client's class tells them apart.
_PROVIDERS = {"BedrockMantle": BEDROCK, "Foundry": FOUNDRY, "AnthropicAWS": CLAUDE_ON_AWS}


class _Watch:
    """One run of `_attempt_request`. It gets an attempt if the request turns out to be ours."""

    def __init__(self, sdk_call: Any, amended: Amended | None) -> None:
        self.sdk_span = getattr(sdk_call, "span", None)
        self.attempt: Attempt | None = None
        self.amended = amended
        self.recoverable: Recoverable | None = None

    def responded(self, result: Any) -> None:
        if self.attempt:
            with contained:
                watch_response(self.attempt, result[0])


_watch: ContextVar[_Watch | None] = ContextVar("prefixwatch.watch", default=None)


def patch(patches: Patches) -> None:
    patches.wrap(_base_client.SyncAPIClient, "_attempt_request", _watch_sync)
    patches.wrap(_base_client.AsyncAPIClient, "_attempt_request", _watch_async)
    patches.wrap(_base_client.BaseClient, "_build_request", _watch_build)


def _watch_sync(attempt_request: Method) -> Method:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        amended = None
        while True:
            with _watching(kwargs, amended) as watch:
                result = attempt_request(*args, **kwargs)
            watch.responded(result)
            if not watch.recoverable or result[0].status_code != 400:
                return result
            if not (amended := watch.recoverable.retry(result[0].read())):
                return result

    return wrapper


def _watch_async(attempt_request: Method) -> Method:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        amended = None
        while True:
            with _watching(kwargs, amended) as watch:
                result = await attempt_request(*args, **kwargs)
            watch.responded(result)
            if not watch.recoverable or result[0].status_code != 400:
                return result
            if not (amended := watch.recoverable.retry(await result[0].aread())):
                return result

    return wrapper


@contextmanager
def _watching(kwargs: dict[str, Any], amended: Amended | None) -> Iterator[_Watch]:
    watch = _Watch(kwargs.get("call"), amended)
    _watch.set(watch)
    try:
        yield watch
    except BaseException as error:
        # Any other error, such as missing credentials, means that nothing was sent.
        sent = isinstance(error, APIConnectionError) or not isinstance(error, Exception)
        if watch.attempt and sent:
            watch.attempt.finish(error=error)
        raise
    finally:
        # Not `reset`, which fails when a dropped coroutine is closed in another context.
        _watch.set(None)


def _watch_build(build_request: Method) -> Method:
    def wrapper(client: Any, options: Any, **kwargs: Any) -> Any:
        watch = _watch.get()
        if watch is None or not observers:
            return build_request(client, options, **kwargs)
        if hook_options.add_beta:
            with contained:
                options = _with_body_beta(options)
        request = build_request(client, options, **kwargs)
        with contained:
            watch.attempt = _begin(client, options, request, watch)
            if watch.attempt and (hook_options.recovery or watch.amended):
                request = _recovering(request, watch.attempt.call, watch)
        return request

    return wrapper


def _recovering(request: httpx2.Request, call: Call, watch: _Watch) -> httpx2.Request:
    amended, route = watch.amended, find_route(call.method, call.url, call.provider)
    # A retry is not recoverable, so there is never a third attempt.
    if not amended and route and hook_options.recovery:
        watch.recoverable = Recoverable(hook_options.recovery, route, request.content)
        amended = watch.recoverable.kept
    if not amended:
        return request
    headers = request.headers.copy()
    headers["content-length"] = str(len(amended.body))
    if amended.needs_beta_header:
        headers["anthropic-beta"] = betas = beta.header_with_beta(headers.get("anthropic-beta", ""))
        call.request_headers = {**call.request_headers, "anthropic-beta": betas}
    amended.record(call)
    return httpx2.Request(
        request.method,
        request.url,
        headers=headers,
        content=amended.body,
        extensions=request.extensions,
    )


def _with_body_beta(options: Any) -> Any:
    route = find_route(options.method, options.url)
    if route and route.betas_in_body and beta.takes_beta(route, "") and options.json_data:
        options = copy(options)
        options.json_data = beta.body_with_beta(route, options.json_data)
    return options


def _begin(client: Any, options: Any, request: httpx2.Request, watch: _Watch) -> Attempt | None:
    origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
    url = origin + request.url.raw_path.partition(b"?")[0].decode()
    provider = _provider(client.__class__)
    route = find_route(request.method, url, provider)
    if route is None:
        return None
    if (
        hook_options.add_beta
        and not route.betas_in_body
        and beta.takes_beta(route, as_text(dig(options.json_data, "model")))
    ):
        header = request.headers.get("anthropic-beta", "")
        request.headers["anthropic-beta"] = beta.header_with_beta(header)

    attempt = Attempt(request.method, url, request.headers, request.content)
    call = attempt.call
    call.provider = provider
    call.client_key = client_key(getattr(client, "api_key", None))
    call.has_sdk_span = watch.sdk_span is not None and watch.sdk_span.is_recording()
    sdk_conversation = getattr(getattr(client, "_otel", None), "conversation_id", None)
    call.conversation_id = call.conversation_id or as_text(sdk_conversation)
    return attempt


@cache
def _provider(client_class: type) -> str:
    names = " ".join(base.__name__ for base in client_class.__mro__)
    return next((provider for mark, provider in _PROVIDERS.items() if mark in names), "")
