"""The resource that says which service, deploy and process a span came from."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector

from prefixwatch.core.exchange import RESOURCE_FIELDS

DROPPED = "prefixwatch.dropped_spans"

_NAME, _VERSION, _INSTANCE = "service.name", "service.version", "service.instance.id"

Deploy = tuple[str, ...]
"""An exchange's own values for RESOURCE_FIELDS. Any may be empty."""
_UNNAMED = ("",) * len(RESOURCE_FIELDS)


def named(deploy: Deploy) -> dict[str, str]:
    """The attributes that a deploy sets."""
    pairs = zip(RESOURCE_FIELDS.values(), deploy, strict=True)
    return {names[0]: value for names, value in pairs if value}


class ProcessResource:
    def __init__(self) -> None:
        self._configured = dict(OTELResourceDetector().detect().attributes)
        self._configured.setdefault(_INSTANCE, os.urandom(8).hex())

    def forked(self) -> None:
        """Drops are counted by process, so a child needs an id of its own."""
        self._configured[_INSTANCE] = f"{self._configured[_INSTANCE]!s}-{os.getpid()}"

    def attributes(self, deploy: Deploy = _UNNAMED) -> dict[str, Any]:
        """A call's own deploy comes first, then the environment's, then the application's."""
        application = getattr(trace.get_tracer_provider(), "resource", None)
        attributes: dict[str, Any] = {_NAME: "unknown_service"}
        for names in RESOURCE_FIELDS.values():
            if application and not any(map(self._configured.get, names)):
                attributes |= {x: value for x in names if (value := application.attributes.get(x))}
        attributes |= self._configured
        if _NAME in (own := named(deploy)):
            attributes.pop(_VERSION, None)  # it is the version of another service
        return {name: value for name, value in (attributes | own).items() if value}
