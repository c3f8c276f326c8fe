"""What a screen is given to answer one request with."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from aiohttp import web
from multidict import MultiMapping

from prefixwatch.core.server.access import Access
from prefixwatch.dashboards.html import html_response
from prefixwatch.dashboards.page.selection import Selection
from prefixwatch.processors.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")


class NotFound(Exception):
    """Its text is for the reader."""


@dataclass(frozen=True)
class Visit:
    database: Database
    access: Access
    takes_spans: bool
    """False in a `process`, whose spans come through Kafka."""
    origin: str
    """Where people reach this server, as far as it can tell."""
    id: str
    """The last part of a path such as /problems/ID."""
    selection: Selection
    form: MultiMapping[str]
    workers: Executor
    banners: Future[list[str]]

    def start(
        self, query: Callable[Concatenate[Database, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Runs a query beside the screen's others."""
        return self.workers.submit(query, self.database, *args, **kwargs)

    def render(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        shared: Mapping[str, Any] = {"selection": self.selection, "banners": self.banners.result()}
        return html_response(template, status, **shared, **values)
