"""The request parameters that the prompt cache depends on."""

from prefixwatch.collector.fingerprint.blocks import Digester, sorted_json
from prefixwatch.collector.fingerprint.canonical import CITATIONS_ON, HAS_IMAGE
from prefixwatch.collector.wire.request import Request
from prefixwatch.collector.wire.values import as_object
from prefixwatch.core.models import default_effort

_DEFAULTS = {"speed": "standard", "tool_choice": {"type": "auto"}}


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
        "thinking": {
            name: value
            for name, value in as_object(request.thinking).items()
            if value is not None and name not in ("block_binding", "display")
        },
        "tool_choice": {
            name: value for name, value in as_object(request.tool_choice).items() if value
        },
    }
    return tuple(
        [
            f"{name}={digester.digest(sorted_json(value))[:4].hex()}"
            for name, value in values.items()
            if value and value != _DEFAULTS.get(name)
        ]
    )
