"""Renders the templates that the page and the HTML report share. Every value is escaped."""

from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from prefixwatch.core.money import usd
from prefixwatch.dashboards.charts import hit_rate_chart, waste_chart
from prefixwatch.processors.reports.model import Report

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "base-uri 'none'"
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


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
    return f"{time:%b} {time.day}, {time:%H:%M}"


_templates = Environment(
    loader=PackageLoader("prefixwatch.dashboards"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "usd": usd,
    "number": "{:,.0f}".format,
    "percent": "{:.1%}".format,
    "when": _when,
    "with_code": _with_code,
}
_templates.globals |= {
    "hit_rate_chart": hit_rate_chart,
    "waste_chart": waste_chart,
    "policy": CONTENT_SECURITY_POLICY,
}
