"""The request parameters that the prompt cache depends on."""

from prefixwatch.collector.fingerprint.blocks import Digester, sorted_json
from prefixwatch.collector.fingerprint.canonical import CITATIONS_ON, HAS_IMAGE
from prefixwatch.collector.wire.request import Request
from prefixwatch.collector.wire.values import Object, as_object
from prefixwatch.core.models import default_effort

_DEFAULTS = {"speed": "standard", "tool_choice": {"type": "auto"}}
_NOT_CACHED = ("block_binding", "display")


def cache_parameters(
    request: Request, model: str, traits: int, digester: Digester
) -> tuple[str, ...]:
    """Sorted `name=digest`. A parameter at its default is left out, as if it had not been sent."""
    output = as_object(request.output_config)
    effort = output.get("effort")
    values = {
        "citations": traits & CITATIONS_ON,
        "effort": effort != default_effort(model) and effort,
        "images": traits & HAS_IMAGE,
        "output_format": output.get("format") or request.output_format,
        "speed": request.speed,
        "thinking": request.thinking and _thinking(as_object(request.thinking)),
        "tool_choice": request.tool_choice and _tool_choice(as_object(request.tool_choice)),
    }
    return tuple(
        [
            f"{name}={digester.digest(sorted_json(value))[:4].hex()}"
            for name, value in values.items()
            if value and value != _DEFAULTS.get(name)
        ]
    )


def _thinking(fields: Object) -> Object:
    return {k: v for k, v in fields.items() if v is not None and k not in _NOT_CACHED}


def _tool_choice(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value}
