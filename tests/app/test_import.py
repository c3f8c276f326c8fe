import json
import time

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from prefixwatch.cli import main
from prefixwatch.sources.remote import Remote
from tests.support.cli import cli
from tests.support.findings import audit_files, write_captures
from tests.support.incidents import edited_system, healthy
from tests.support.saved import bare, broken_traffic, har
from tests.support.server import feed
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of


def run(*arguments):
    environment = {"PREFIXWATCH_KEY": "test key"}
    return CliRunner().invoke(
        main, list(map(str, arguments)), env=environment, catch_exceptions=False
    )


def stored(*there):
    mismatches = json.loads(run("mismatches", "--json", *there).stdout)["mismatches"]
    return mismatches, json.loads(run("report", "--json", "--since", "520w", *there).stdout)[
        "totals"
    ]


def summary(mismatches):
    return sorted((m["cause"], m["outcome"], m["incident"], m["blocks"]) for m in mismatches)


@pytest.fixture
def old_traffic():
    return [c | {"time": c["time"].replace("2027", "2026")} for c in broken_traffic()]


def test_into_a_new_folder_twice_counts_once_and_agrees_with_audit(tmp_path, old_traffic):
    for capture in old_traffic:
        del capture["response"]["headers"]["request-id"]
    path, there = write_captures(tmp_path / "a.jsonl", old_traffic), ["--data", tmp_path / "data"]
    (tmp_path / "b.har").write_bytes(har(old_traffic[::-1]))
    for file in (path, tmp_path / "b.har"):
        result = run("import", file, "--service", "shop", *there)
        assert (result.exit_code, result.stdout[:19]) == (0, "Imported 6 requests")
    (mismatches, totals), audited = stored(*there), audit_files(path)
    assert summary(mismatches) == summary(audited.mismatches) != []
    assert {(m["service"], m["time"][:4]) for m in mismatches} == {("shop", "2026")}
    assert {name: totals[name] for name in audited.totals} == pytest.approx(audited.totals)


def test_bare_bodies_into_a_running_server_despite_a_bad_line(server, storage, tmp_path):
    path = write_captures(tmp_path / "a.jsonl", [*bare(broken_traffic()), "oops"])
    for there in (["--server", server.url], ["--data", storage.folder]):
        result = run("import", path, *there)
        assert (result.exit_code, f"{path}:7" in result.stderr) == (2, True)
        assert result.stdout.splitlines() == [
            f"Imported 6 requests into {server.url}.",
            "6 of them have no response, so their cost is not known.",
        ]
    server.pipeline.settle()
    mismatches, totals = stored("--server", server.url)
    assert summary(mismatches) == summary(audit_files(path).mismatches) != []
    assert totals["requests"] == 6


@pytest.mark.parametrize(("later_ns", "behind"), [(-500, False), (500, False), (500, True)])
def test_what_was_watched_live_keeps_its_labels(server, tmp_path, old_traffic, later_ns, behind):
    live = [
        replace(exchange, service="shop", tenant="acme", time_ns=exchange.time_ns + later_ns)
        for exchange in exchanges_of(old_traffic, behind_gateway=behind)
    ]
    feed(server.pipeline, live)

    def seen():
        labels = "service, tenant, toString(tags)"
        return [
            server.database.tuples(f"SELECT {labels}, requests FROM usage_by_label"),
            server.database.tuples(f"SELECT {labels}, finding FROM mismatches ORDER BY key"),
        ]

    before = seen()
    run("import", write_captures(tmp_path / "a.jsonl", old_traffic), "--server", server.url)
    server.pipeline.settle()
    assert server.database.tuples("SELECT count() FROM exchanges") == [(12,)]
    assert seen() == before
    assert all(before)


def test_old_requests_are_tagged(server, tmp_path, old_traffic):
    run("import", write_captures(tmp_path / "a.jsonl", old_traffic), "--server", server.url)
    server.pipeline.settle()
    assert server.database.tuples("SELECT DISTINCT toString(tags) FROM mismatches") == [
        ("['backfill']",)
    ]


def test_something_else_at_the_address_is_an_error(simulator_url, tmp_path, old_traffic):
    path = write_captures(tmp_path / "a.jsonl", old_traffic)
    result = run("import", path, "--server", simulator_url)
    assert (result.exit_code, "The import stopped" in result.stderr) == (2, True)


def test_a_busy_server_at_the_endpoint_gets_it_all(server, tmp_path, old_traffic, monkeypatch):
    send, busy = Remote.send, [(503, b"")]
    monkeypatch.setattr(
        Remote, "send", lambda *args: busy.pop() if busy and "POST" in args else send(*args)
    )
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", server.url)
    result = run("import", write_captures(tmp_path / "a.jsonl", old_traffic))
    assert (result.stdout, busy) == (f"Imported 6 requests into {server.url}.\n", [])
    server.pipeline.settle()
    assert stored()[1]["requests"] == 6


def test_importing_a_rotating_log_again_and_again_changes_nothing(server, tmp_path, simulator):
    """Each import has the same requests at other positions, as when old lines rotate out."""
    healthy(simulator, 17)
    for bodies_only in (False, True):
        start = len(simulator.captures)
        edited_system(simulator, system=f"Bodies only: {bodies_only}.")
        broken = simulator.captures[start:]
        for gone in range(17, -1, -1) if bodies_only else range(18):
            log = simulator.captures[gone:17] + (bare(broken) if bodies_only else broken)
            run("import", write_captures(tmp_path / "a.jsonl", log), "--server", server.url)
    server.pipeline.settle()
    mismatches, totals = stored("--server", server.url)
    assert [m["cause"] for m in mismatches] == ["system_rerendered"] * 2
    assert totals["requests"] == 23


def test_only_serve_and_process_change_the_prices(tmp_path, old_traffic):
    (half := tmp_path / "half.toml").write_text("[[discounts]]\npercent = 50")
    (empty := tmp_path / "empty.toml").touch()
    first, second = (write_captures(tmp_path / f"{n}.jsonl", old_traffic[n::2]) for n in (0, 1))
    there = ["--data", tmp_path / "data"]
    full = audit_files(write_captures(tmp_path / "all.jsonl", old_traffic)).totals["cost_usd"]

    def bill(**environment):
        report = cli("report", "--json", "--since", "520w", *there, **environment)
        return json.loads(report)["totals"]["cost_usd"]

    cli("import", first, *there, PREFIXWATCH_PRICES=str(half))
    cli("import", second, *there)
    assert bill() == bill(PREFIXWATCH_PRICES=str(empty)) == pytest.approx(full / 2)
    cli("process", "--migrate", *there)
    assert bill() == pytest.approx(full / 2)
    cli("process", "--migrate", *there, PREFIXWATCH_PRICES=str(empty))
    assert bill() == pytest.approx(full)


@pytest.mark.parametrize("hours", [2, 48])
def test_a_clock_that_is_ahead_hides_no_waste(server, old_traffic, hours):
    exchanges = exchanges_of(old_traffic)
    ahead = time.time_ns() + hours * 3600 * 10**9 - exchanges[0].time_ns
    exchanges = [replace(exchange, time_ns=exchange.time_ns + ahead) for exchange in exchanges]
    feed(server.pipeline, exchanges, exchanges)
    report = json.loads(cli("report", "--json", "--since", "1h", "--server", server.url))
    assert (report["totals"]["requests"], report["totals"]["cache_misses"]) == (6, 1)
    assert report["totals"]["wasted_usd"] > 0
    assert server.database.tuples("SELECT count() FROM findings WHERE time > now64(6)") == [(0,)]


def test_a_window_that_slides_over_bare_bodies_keeps_its_causes(server, tmp_path, simulator):
    """The oldest request of each import stands in for the same producers, until there are many."""
    chat = Chat(simulator).turns(20)
    chat.body["system"] += " Be brief."
    chat.turn()
    bodies = bare(simulator.captures)
    for gone in range(1, 20):
        run("import", write_captures(tmp_path / "a.jsonl", bodies[gone:]), "--server", server.url)
    server.pipeline.settle()
    assert server.database.tuples(
        "SELECT 1 FROM links WHERE kind = 1 GROUP BY value HAVING uniqExact(sighting) > 16 LIMIT 1"
    ) == [(1,)]
    assert server.database.tuples("SELECT cause FROM mismatches") == [("system_rerendered",)]
