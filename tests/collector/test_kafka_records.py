import random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from prefixwatch.collector.kafka.records import to_records
from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.otlp import BadRequest
from tests.support.spans import nested


def spans_in(*requests):
    return [
        (group.resource.attributes[0].value.string_value, scope.scope.name, span.name)
        for request in requests
        for group in ExportTraceServiceRequest.FromString(request).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def request_of(sizes_by_service, scopes=(SCOPE,)):
    request = ExportTraceServiceRequest()
    for service, sizes in sizes_by_service.items():
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name", value={"string_value": service})
        for scope in scopes:
            spans = [{"name": f"{number}".ljust(size)} for number, size in enumerate(sizes)]
            group.scope_spans.add(
                scope={"name": scope}, spans=spans, schema_url="https://x.example"
            )
    return request.SerializeToString()


@pytest.mark.parametrize("seed", range(20))
def test_records_fit_and_hold_our_spans_once_under_their_own_service(seed):
    rng = random.Random(seed)
    sizes = {
        f"service {number}": [rng.randrange(1, 800) for _ in range(rng.randrange(60))]
        for number in range(rng.randrange(1, 6))
    }
    limit = rng.randrange(1000, 40_000)
    records, problem = to_records(request_of(sizes, ["other", SCOPE]), limit)
    assert problem is None
    assert all(len(record) <= limit for record in records)
    assert spans_in(*records) == spans_in(request_of(sizes))
    assert len(records) <= 2 * len(request_of(sizes)) / limit + 1


def test_a_span_that_fits_no_record_spares_the_others():
    records, problem = to_records(request_of({"shop": [10, 5000, 10]}), 1000)
    assert [name.strip() for _, _, name in spans_in(*records)] == ["0", "2"]
    assert "max.message.bytes" in str(problem)


def test_foreign_spans_make_no_record_and_garbage_is_refused():
    assert to_records(request_of({"shop": [10]}, ["other"]), 1000) == ([], None)
    with pytest.raises(BadRequest):
        to_records(b"not otlp", 1000)


@pytest.mark.parametrize("ending", [b"\x12", b"\x12\x05abc", b"\x12" + b"\xff" * 20, b"\x00\x00"])
def test_corruption_that_is_met_while_cutting_is_refused(ending):
    spans = nested(1, 1, payload=SCOPE.encode()) + nested(2, payload=b"x" * 600) * 3
    with pytest.raises(BadRequest, match="corrupt"):
        to_records(nested(1, 2, payload=spans + ending), 1000)
