"""Renders the templates that the page and the HTML report share. Every value is escaped."""

from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from prefixwatch.core.counts import counted
from prefixwatch.core.money import usd
from prefixwatch.dashboards import charts, links, wording
from prefixwatch.processors.reports.model import Report

_SCRIPT = (files(__package__) / "templates" / "page.js").read_text("utf-8")

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    f"script-src 'sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}'; base-uri 'none'"
)


def render(template: str, /, **values: Any) -> str:
    return _templates.get_template(template).render({"selection": None, "banners": []} | values)


def html_response(template: str, status: int = 200, /, **values: Any) -> web.Response:
    headers = {
        "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
        "Cache-Control": "no-cache, private",
    }
    text = render(template, **values)
    response = web.Response(text=text, status=status, content_type="text/html", headers=headers)
    response.enable_compression()
    return response


def render_report(report: Report) -> str:
    """One file that needs no server and loads nothing."""
    return render("report.html", report=report)


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    parts = text.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if at % 2 else escape(part)
        for at, part in enumerate(parts)
    )


def _when(time: datetime) -> str:
    time = time.astimezone(UTC)
    year = "" if time.year == datetime.now(UTC).year else f" {time.year}"
    return f"{time:%b} {time.day}{year}, {time:%H:%M}"


def _ago(time: datetime) -> Markup:
    """With the exact time as its tooltip."""
    seconds = (datetime.now(UTC) - time).total_seconds()
    units = ((36 * 3600, 86400, "days"), (90 * 60, 3600, "hours"), (60, 60, "min"))
    spans = (f"{seconds / size:.0f} {unit} ago" for least, size, unit in units if seconds > least)
    return Markup('<time datetime="{}" title="{} UTC">{}</time>').format(
        time.isoformat(), _when(time), next(spans, "just now")
    )


_templates = Environment(
    loader=PackageLoader("prefixwatch.dashboards"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "usd": usd,
    "number": "{:,.0f}".format,
    "percent": "{:.1%}".format,
    "counted": counted,
    "when": _when,
    "ago": _ago,
    "with_code": _with_code,
}
_templates.globals |= {
    "charts": charts,
    "links": links,
    "wording": wording,
    "policy": CONTENT_SECURITY_POLICY,
    "script": Markup(_SCRIPT),
}
