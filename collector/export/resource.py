"""The resource that says which service, deploy and process a span came from."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector

_NAME, _VERSION, _INSTANCE = "service.name", "service.version", "service.instance.id"
_DROPPED = "prefixwatch.dropped_spans"


class Resource:
    def __init__(self) -> None:
        self._configured = dict(OTELResourceDetector().detect().attributes)
        self._configured.setdefault(_INSTANCE, os.urandom(8).hex())

    def forked(self) -> None:
        """Drops are counted by process, so a child needs an id of its own."""
        self._configured[_INSTANCE] = f"{self._configured[_INSTANCE]}-{os.getpid()}"

    def attributes(self, service: str, version: str, dropped: int) -> dict[str, Any]:
        """A call's own service and version come first, then the environment's, then the app's."""
        application = getattr(trace.get_tracer_provider(), "resource", None)
        named = application.attributes if application else {}
        attributes = {_NAME: named.get(_NAME, "unknown_service"), _VERSION: named.get(_VERSION)}
        attributes |= self._configured
        if service:
            attributes |= {_NAME: service, _VERSION: None}
        attributes |= {_VERSION: version or attributes[_VERSION], _DROPPED: dropped}
        return {name: value for name, value in attributes.items() if value}
