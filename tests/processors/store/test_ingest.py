import random

import msgspec
import pytest
from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.store.ingest import Inserter
from prefixwatch.processors.store.pool import StoredPool
from tests.support.incidents import edited_system, healthy
from tests.support.server import feed
from tests.support.spans import otlp, otlp_message, set_attributes, with_span


def read_back(database, *keys):
    found = StoredPool(database).fetch(By.KEY, keys, outline=False)
    return [exchange for key in keys for exchange in found.get(key, ())]


def test_every_field_of_an_exchange_comes_back(database):
    def sample(number, field):
        samples = {
            int: 2**62 + number,
            bool: True,
            tuple[int, ...]: (number, 2**63 - 1),
            tuple[str, ...]: ("", f"é{number}"),
        }
        return samples.get(field.type, f"'\\\n日本 {number}")

    fields = msgspec.structs.fields(Exchange)
    values = {field.name: sample(number, field) for number, field in enumerate(fields)}
    full = Exchange(
        **values | {"trace_id": "0a" * 15 + "00", "span_id": "00" * 7 + "01", "duration_ns": 5}
    )
    empty = Exchange(key=1)
    assert Inserter(database, 1).insert([otlp([full, empty])]).refused == {}
    assert read_back(database, full.key, empty.key) == [full, empty]


def test_nothing_of_other_spans_or_attributes_is_stored(database, simulator):
    exchanges = healthy(simulator)
    request = otlp_message(exchanges, **{"process.command_line": "CANARY"})
    [ours] = request.resource_spans[0].scope_spans
    set_attributes(ours.spans[0].attributes, {"gen_ai.input.messages": "CANARY"})
    ours.spans.add(name="CANARY")
    foreign = request.resource_spans[0].scope_spans.add(scope={"name": "other"}).spans.add()
    set_attributes(foreign.attributes, {"prefixwatch.request.key": 7, "error.type": "CANARY"})
    assert Inserter(database, 1).insert([request.SerializeToString()]).refused == {}
    rows = database.tuples("SELECT * FROM exchanges")
    assert len(rows) == len(exchanges)
    assert "CANARY" not in str(rows)


def test_an_attribute_of_the_wrong_type_reads_as_absent(database):
    request = otlp_message([Exchange(key=1)])
    wrong = {
        "prefixwatch.usage.input": "many",
        "prefixwatch.model": 1.5,
        "prefixwatch.operation": 3,
        "anthropic.beta": "one",
        "anthropic.input_transformations.count": "2",
    }
    set_attributes(request.resource_spans[0].scope_spans[0].spans[0].attributes, wrong)
    assert Inserter(database, 1).insert([request.SerializeToString()]).refused == {}
    assert read_back(database, 1) == [Exchange(key=1)]


@pytest.mark.parametrize(
    "corrupt",
    [otlp([Exchange(key=9)])[:-3], with_span(b"\x4a\x7f\x01"), with_span(b"\xff" * 12)],
    ids=["cut short", "attribute overruns its span", "noise in a span"],
)
def test_a_corrupt_request_spoils_no_other(database, corrupt):
    requests = [otlp([Exchange(key=1)]), corrupt, otlp([Exchange(key=2)])]
    assert Inserter(database, 1).insert(requests).refused.keys() == {1}
    assert len(read_back(database, 1, 2)) == 2


def test_no_damage_to_a_request_blocks_the_pipeline(database, pipeline, simulator):
    rng, good = random.Random(0), otlp(healthy(simulator, 2))
    damaged = []
    for _ in range(40):
        body = bytearray(good)
        body[rng.randrange(len(body))] = rng.randrange(256)
        damaged.append(bytes(body))
    pipeline.store([*damaged, otlp([Exchange(key=1)])])
    pipeline.settle()
    assert read_back(database, 1)


@pytest.mark.parametrize("extreme", [2**63 - 1, -(2**63)])
def test_no_extreme_number_blocks_the_pipeline(database, pipeline, simulator, extreme):
    exchanges = []
    for field in msgspec.structs.fields(Exchange):
        if field.type is int and (extreme > 0 or not field.name.endswith("_ns")):
            first, second, failing = edited_system(simulator, cache_control={"type": "ephemeral"})
            odd = {"duration_ns": 0, field.name: extreme}
            exchanges += [first, replace(second, **odd), replace(failing, **odd)]
    feed(pipeline, exchanges + edited_system(simulator, service="sound"))
    query = "SELECT cause FROM mismatches WHERE service = 'sound'"
    assert database.tuples(query) == [("system_rerendered",)]


def test_drops_are_counted_once(database):
    for instance, total in [("a", 3), ("a", 5), ("a", 3), ("b", 2)]:
        resource = {"service.instance.id": instance, "prefixwatch.dropped_spans": total}
        Inserter(database, 1).insert([otlp([Exchange(key=1, service="shop")], **resource)])
    query = "SELECT service, sum(dropped) FROM dropped_spans GROUP BY service"
    assert database.tuples(query) == [("shop", 7)]


def test_a_schema_that_a_full_disk_left_empty_is_replaced(database):
    inserter, request = Inserter(database, 1), otlp([Exchange(key=1)])
    inserter.insert([request])
    if not (cached := next(database.folder.glob("schemas/**/*.proto"), None)):
        pytest.skip("this engine keeps its cache in the working directory, which tests share")
    cached.write_bytes(b"")
    database.command("SYSTEM DROP FORMAT SCHEMA CACHE FOR Protobuf")
    assert inserter.insert([otlp([Exchange(key=2)])]) == (True, {})
    assert database.tuples("SELECT count() FROM exchanges") == [(2,)]
