"""Silence and failure are not health."""

import time

import pytest
from msgspec.structs import replace

from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.queries.services import dimension_values, list_services
from prefixwatch.processors.reports.query import Query
from prefixwatch.simulator import Simulator
from prefixwatch.sources.storage import Storage
from tests.support.incidents import healthy
from tests.support.server import feed

HOUR = 3600
NOW = int(time.time())
REFUSED = {"status": 401, "error_type": "authentication_error"}
TRAFFIC = {
    "well": [(ago, {}) for ago in (900, 600, 10)],
    "gone": [(72 * HOUR + ago, {}) for ago in (900, 600, 10)],
    "locked-out": [(2 * HOUR, {})] + [(ago, REFUSED) for ago in (30, 20, 10)],
    "never-worked": [(10, REFUSED)],
    "flaky": [(ago, {"status": 529}) for ago in (900, 800, 700)] + [(10, {})],
    "one-error": [(900, {}), (10, {"status": 529})],
    "nightly": [(ago * HOUR, {}) for ago in (68, 44, 20)],
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    calls = [(name, *call) for name, calls in TRAFFIC.items() for call in calls]
    exchanges = [
        replace(exchange, service=name, environment="prod", time_ns=(NOW - ago) * 10**9, **fields)
        for exchange, (name, ago, fields) in zip(
            healthy(Simulator(record=True), len(calls)), calls, strict=True
        )
    ]
    storage = Storage(tmp_path_factory.mktemp("data"))
    with storage.open_for_processing() as database:
        with Pipeline(database) as pipeline:
            feed(pipeline, exchanges)
        yield database


def services(database, **parameters):
    return {row.service: row for row in list_services(database, Query.parse(parameters))}


def test_each_service_has_the_state_that_its_requests_show(stored):
    assert {name: row.state for name, row in services(stored, since="24h").items()} == {
        "well": "ok",
        "gone": "silent",
        "locked-out": "failing",
        "never-worked": "failing",
        "flaky": "errors",
        "one-error": "ok",
        "nightly": "ok",
    }


def test_counts_are_of_the_range_and_last_seen_is_exact(stored):
    found = services(stored, since="1h")
    gone, locked_out = found["gone"], found["locked-out"]
    assert (gone.requests, gone.last_seen.timestamp()) == (0, NOW - 72 * HOUR - 10)
    assert (locked_out.requests, locked_out.failed) == (3, 3)
    assert locked_out.last_error == "401 authentication_error"
    assert (found["flaky"].last_error, found["well"].last_error) == ("529", "")


def test_filters_narrow_the_list(stored):
    assert list(services(stored, service="well")) == ["well"]
    assert services(stored, tenant="nobody") == {}
    assert {row["service"] for row in dimension_values(stored)} == set(TRAFFIC)
