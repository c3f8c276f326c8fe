"""How to send the first request. It stands in for the list of problems until one has come."""

from aiohttp import web

from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.store.database import Database


def show(visit: Visit) -> web.Response:
    return visit.render(
        "setup.html",
        waiting=visit.selection.path == "/",
        endpoint=visit.origin if visit.takes_spans else None,
        guessed=not visit.access.public_url,
        needs_token=bool(
            visit.access.token or (visit.access.admin_token and not visit.takes_spans)
        ),
    )


def has_data(database: Database) -> bool:
    # Findings are stored a moment before the sums are.
    tables = ("usage_buckets", "findings")
    return any(database.tuples(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)
