"""What only the Anthropic SDK knows of a call: its platform, its conversation and its own span.

The call itself is seen in httpx, so it would be watched even if the SDK changed under this module.
"""

from functools import cache
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary, ref

from opentelemetry import trace

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.keys import client_key
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.hook.patch import Method, Patches
from prefixwatch.collector.log import contained
from prefixwatch.collector.wire.values import as_text
from prefixwatch.core.providers import BEDROCK, CLAUDE_ON_AWS, CLAUDE_ON_GOOGLE, FOUNDRY

# These use the Claude API's paths, so behind a gateway only the client's class tells them apart.
_PROVIDERS = {
    "BedrockMantle": BEDROCK,
    "Foundry": FOUNDRY,
    "AnthropicAWS": CLAUDE_ON_AWS,
    "AnthropicGoogleCloud": CLAUDE_ON_GOOGLE,
}
_SDK_SCOPE = "com.anthropic.sdk"

clients: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
"""The SDK client that built each httpx request, weakly, since it may lead back to the request."""


def patch(patches: Patches, base_client: ModuleType) -> None:
    patches.wrap(base_client.BaseClient, "_build_request", _note_client)
    patches.wrap(base_client.BaseClient, "__init__", _prepare_exporter)


def provider_of(client: Any) -> str:
    """Empty where the URL tells."""
    return _provider(client.__class__)


def describe(call: Call, client: Any) -> None:
    call.client_key = client_key(getattr(client, "api_key", None))
    span = trace.get_current_span()
    scope = getattr(getattr(span, "instrumentation_scope", None), "name", "")
    call.has_sdk_span = span.is_recording() and scope.startswith(_SDK_SCOPE)
    conversation = getattr(getattr(client, "_otel", None), "conversation_id", None)
    call.conversation_id = call.conversation_id or as_text(conversation)


def _prepare_exporter(initialize: Method) -> Method:
    """Any sooner, the application might not have set the variables that protobuf reads."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if exporter := options.exporter:
            exporter.prepare()
        return initialize(*args, **kwargs)

    return wrapper


def _note_client(build_request: Method) -> Method:
    def wrapper(client: Any, *args: Any, **kwargs: Any) -> Any:
        request = build_request(client, *args, **kwargs)
        with contained:
            clients[request] = ref(client)
        return request

    return wrapper


@cache
def _provider(client_class: type) -> str:
    names = " ".join(base.__name__ for base in client_class.__mro__)
    return next((provider for mark, provider in _PROVIDERS.items() if mark in names), "")
