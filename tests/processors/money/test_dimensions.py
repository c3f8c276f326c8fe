"""Every dimension goes from a span to reports and their filters."""

import pytest
from msgspec.structs import replace

from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from tests.support.incidents import edited_system
from tests.support.server import feed
from tests.support.spans import otlp


def requests_by(database, name, by, **filters):
    report = build_report(database, Query.parse({"by": by, **filters}))
    return {group.group[name]: group.requests for group in report.groups}


def test_each_dimension_groups_and_filters(database, pipeline, simulator):
    *earlier, last = edited_system(simulator)
    feed(
        pipeline,
        [replace(exchange, **dict.fromkeys(NAMES, "first")) for exchange in earlier],
        [replace(last, **dict.fromkeys(NAMES, "second"))],
    )
    assert sum_conversations(database, quiet_seconds=0)
    for name in NAMES:
        assert requests_by(database, name, name) == {"first": len(earlier), "second": 1}
        assert requests_by(database, name, f"{name},conversation", **{name: "second"}) == {
            "second": 1
        }
    assert set(database.tuples(f"SELECT {', '.join(NAMES)} FROM mismatches ORDER BY time")[-1]) == {
        "second"
    }


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ({"deployment.environment": "old"}, "old"),
        ({"deployment.environment": "old", "deployment.environment.name": "new"}, "new"),
    ],
)
def test_the_older_name_of_the_environment_is_read(
    resource, expected, database, pipeline, simulator
):
    pipeline.store([otlp(edited_system(simulator), **resource)])
    assert database.tuples("SELECT DISTINCT environment FROM requests") == [(expected,)]
