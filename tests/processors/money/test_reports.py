"""Reports over simulated traffic. Estimates are checked by running the advice in the simulator."""

import csv
import io
import json

import pytest
from click.testing import CliRunner
from msgspec.structs import asdict, replace

import prefixwatch
from prefixwatch.cli import main
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.advice.cache_fixes import fix_for
from prefixwatch.processors.analysis.cache import sampling
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.processors.prices.totals import totals_of
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from prefixwatch.serving.server import run_server
from prefixwatch.simulator import text
from prefixwatch.sources.storage import Storage
from prefixwatch.text.report import report_text
from tests.support.findings import audit_files, write_captures
from tests.support.money import CACHE, HANDBOOK, Traffic, billed, usage
from tests.support.server import eventually, feed, get
from tests.support.simulated import tool
from tests.support.spans import exchanges_of, otlp

HOSTILE = "=cmd|' /C calc'!A0 \\ \"; {x} %s $y\n\x1b[31m<b>é"
ONE_HOUR = CACHE | {"ttl": "1h"}


def marked(words, cache=CACHE):
    return [text(words) | {"cache_control": cache}]


def conversations(count=3, turns=4, edit=None, day=0, **fields):
    traffic = Traffic()
    traffic.clock.now += day * 86400
    for number in range(count):
        chat = traffic.session(**fields)
        chat.turn(f"About order {number}")
        for _ in range(turns - 1):
            if edit:
                edit(chat)
            chat.turn()
    return traffic.captures


def questions(system, question="Question {}", count=20, **fields):
    """Single requests. `system` makes that field from the request's number."""
    traffic = Traffic()
    for number in range(count):
        chat = traffic.session(
            **{"cache_control": None, "tools": None} | fields, system=system(number)
        )
        chat.turn(question.format(number), [text(f"Answer {number}")])
    return traffic.captures


def add_clock(chat):
    chat.body["system"] = f"It is {chat.clock.now}.\n{HANDBOOK}"


def swap_tools(chat):
    chat.body["tools"].reverse()


def cost(captures):
    return totals_of(exchanges_of(captures), []).cost_usd


DEPLOYS = {
    ("shop", "1"): lambda: conversations(day=-2),
    ("shop", "2"): lambda: conversations(edit=add_clock, day=-1),
    ("shop", "3"): lambda: conversations(edit=add_clock),
    (HOSTILE, "1"): lambda: conversations(1, 2, edit=swap_tools),
    ("lab", "1"): lambda: conversations(1, 2, edit=swap_tools, model="claude-opus-9"),
    ("batch", "1"): lambda: [billed("claude-opus-5-5", usage(1000, 100), time=None)],
}


@pytest.fixture(scope="class")
def fleet(tmp_path_factory):
    """A running server, and the captures of all that it has been sent."""
    captures, exchanges = [], []
    for (service, version), make in DEPLOYS.items():
        made = make()
        labels = {"tenant": f"tenant {version}", "tags": (f"team={service}", "tier=free")}
        captures += made
        exchanges += exchanges_of(made, service=service, version=version, **labels)
        if version == "2":
            exchanges += exchanges_of(
                made, service=service, version=version, behind_gateway=True, **labels
            )
    with run_server(Storage(tmp_path_factory.mktemp("fleet"))) as server:
        feed(server.pipeline, exchanges[::-1], exchanges[::2])
        yield server, captures


def run_report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


class TestFleet:
    @pytest.fixture
    def run(self, fleet):
        return lambda *arguments: run_report("--server", fleet[0].url, *arguments)

    @pytest.fixture
    def report(self, run):
        return lambda *arguments: json.loads(run("--json", *arguments).stdout)

    def test_totals_agree_everywhere(self, fleet, report, tmp_path):
        server, captures = fleet
        audited = audit_files(write_captures(tmp_path / "all.jsonl", captures)).totals
        assert (audited["requests"], audited["unpriced_requests"]) == (41, 2)
        assert audited["wasted_usd"] > 1
        # A capture does not name its deploys, so `audit` replays them as one.
        del audited["avoidable_usd"], audited["reachable_hit_rate"]
        frame = prefixwatch.report_frames(server=server.url)["totals"]
        served = get(f"{server.url}/api/report").json()["totals"]
        for totals in (report()["totals"], served, frame.iloc[0]):
            assert {name: totals[name] for name in audited} == pytest.approx(audited, abs=1e-6)

    @pytest.mark.parametrize(
        ("by", "groups"),
        [
            ("service,version,model,cause,day", 10),
            ("cause", 3),
            ("conversation", 12),
            ("tenant", 3),
            ("tags", 4),
            ("tag:team,tag:absent", 4),
        ],
    )
    def test_groups_add_up_to_the_total(self, report, by, groups):
        found = report("--by", by)
        assert len(found["groups"]) == groups
        for name in ("requests", "cost_usd", "wasted_usd", "unpriced_requests", "prompt_tokens"):
            for part in ("groups", "timeline"):
                total = sum(row[name] for row in found[part])
                assert total == pytest.approx(found["totals"][name], abs=1e-6)

    def test_fixes_are_ranked_and_name_the_deploy_that_began_them(self, report):
        fixes = report("--since", "2027-01-01")["fixes"]
        assert [(fix["service"], fix["cause"], fix["cache_misses"]) for fix in fixes] == [
            ("shop", "prefix_edited", 9),
            (HOSTILE, "tools_reordered", 1),
            ("lab", "tools_reordered", 1),
        ]
        assert (fixes[0]["since_version"], fixes[0]["last_version"]) == ("2", "3")
        assert fixes[2]["wasted_usd"] is None

    def test_the_reachable_hit_rate_is_that_of_the_deploy_without_the_bug(self, report):
        [pair] = report("--compare", "1", "2")["comparison"]
        before, after = pair["before"], pair["after"]
        assert (pair["service"], before["wasted_usd"], after["cache_misses"]) == ("shop", 0, 0.75)
        assert after["reachable_hit_rate"] == pytest.approx(before["reachable_hit_rate"], abs=0.02)
        assert after["cost_usd"] - after["wasted_usd"] == pytest.approx(before["cost_usd"], rel=0.1)

    @pytest.mark.parametrize(
        ("arguments", "requests"),
        [
            (["--service", HOSTILE], 2),
            (["--tag", f"team={HOSTILE}"], 2),
            (["--tenant", "tenant 2", "--model", "claude-fable-5-2"], 12),
            (["--since", "2026-12-31", "--until", "2027-01-01"], 12),
            (["--conversation", "none such"], 0),
        ],
    )
    def test_filters(self, report, arguments, requests):
        assert report(*arguments)["totals"]["requests"] == requests

    def test_csv_is_safe_and_unknown_dollars_are_blank(self, run):
        rows = list(csv.DictReader(io.StringIO(run("--format", "csv").stdout)))
        [hostile] = [row for row in rows if "calc" in row["service"]]
        assert hostile["service"].startswith("'=")
        assert [row["cost_usd"] for row in rows if row["service"] == "lab"] == [""]

    def test_the_table(self, run):
        output = run("--compare", "1", "2").stdout
        assert "\x1b" not in output
        for words in ("Per request: shop", "system_rerendered", "a month", "claude-opus-9"):
            assert words in output

    def test_html(self, run, tmp_path):
        run("--compare", "1", "2", "-o", tmp_path / "compared.html")
        assert "system_rerendered" in (tmp_path / "compared.html").read_text("utf-8")
        page = run("--format", "html").stdout
        assert "<svg" in page
        assert "<b>é" not in page

    def test_files_and_limits(self, run, tmp_path):
        result = run("--limit", 2, "-o", tmp_path / "spend.csv")
        assert "first 2 groups" in result.stderr
        assert len((tmp_path / "spend.csv").read_text("utf-8-sig").splitlines()) == 3

    @pytest.mark.parametrize(
        ("arguments", "named"),
        [
            (["--by", "colour"], "'colour'"),
            (["--since", "yesterday"], "'yesterday'"),
            (["--since", "1d", "--until", "2d"], "earlier"),
            (["--compare", "1", "9"], "'9'"),
            (["--limit", "0"], "limit"),
        ],
    )
    def test_a_bad_request_is_named(self, run, arguments, named):
        result = run(*arguments)
        assert result.exit_code == 2
        assert named in result.stderr

    def test_frames(self, fleet):
        frames = prefixwatch.report_frames(
            server=fleet[0].url, by=["service", "cause"], version="3"
        )
        assert frames["groups"].set_index("cause")["requests"].to_dict() == {
            "prefix_edited": 9,
            "none": 3,
        }
        assert frames["comparison"].empty
        with pytest.raises(SetupError, match="colour"):
            prefixwatch.report_frames(server=fleet[0].url, colour="red")


SHORT = HANDBOOK[:1600]
DOCUMENT = "Document {}. " + HANDBOOK
# Each service's traffic, and the same traffic with the advice taken.
OPPORTUNITIES = {
    "no_breakpoint": (
        lambda: questions(lambda _: HANDBOOK),
        lambda: questions(lambda _: marked(HANDBOOK)),
    ),
    "no_breakpoint in conversations": (
        lambda: conversations(cache_control=None),
        lambda: conversations(system=marked(HANDBOOK)),
    ),
    "no_breakpoint on a shared system": (
        conversations,
        lambda: conversations(system=marked(HANDBOOK)),
    ),
    "under_minimum": (
        lambda: questions(lambda _: marked(SHORT)),
        lambda: questions(lambda _: marked(HANDBOOK[:2050])),
    ),
    "system_varies": (
        lambda: questions(lambda n: marked(f"Be brief.\nThe user is {n}.\n{HANDBOOK}")),
        lambda: questions(lambda n: [*marked(f"Be brief.\n{HANDBOOK}"), text(f"The user is {n}.")]),
    ),
    "writes_never_read": (
        lambda: questions(lambda _: "Summarize.", DOCUMENT, cache_control=CACHE),
        lambda: questions(lambda _: "Summarize.", DOCUMENT),
    ),
}
TTLS = {
    "slow turns": lambda ttl: conversations(2, 6, pause=600, cache_control=ttl),
    "quick turns": lambda ttl: conversations(2, 6, cache_control=ttl),
    "rare questions": lambda ttl: questions(lambda _: marked(HANDBOOK, ttl), pause=900),
    "slow and edited": lambda ttl: conversations(2, 6, add_clock, pause=600, cache_control=ttl),
}


@pytest.fixture(scope="class")
def estimates(tmp_path_factory):
    services = {
        f"{name} {ttl}": make(CACHE | {"ttl": ttl})
        for name, make in TTLS.items()
        for ttl in ("5m", "1h")
    }
    for name, (make, make_fixed) in OPPORTUNITIES.items():
        services |= {name: make(), f"{name} fixed": make_fixed()}
    storage = Storage(tmp_path_factory.mktemp("estimates"))
    with storage.open_for_processing() as database, Pipeline(database) as pipeline:
        feed(
            pipeline,
            [e for name, c in services.items() for e in exchanges_of(c, service=name, key=name)],
        )
        yield build_report(database, Query()), {name: cost(c) for name, c in services.items()}


class TestEstimates:
    @pytest.mark.parametrize("name", OPPORTUNITIES)
    def test_an_opportunity_saves_what_it_says(self, estimates, name):
        report, costs = estimates
        [found] = [
            each
            for each in report.opportunities
            if each.service.startswith(name + " fixed") or each.service == name
        ]
        assert (found.service, found.kind) == (name, name.split()[0])
        assert found.saving_usd == pytest.approx(costs[name] - costs[f"{name} fixed"], rel=0.1)
        assert [group.wasted_usd for group in report.groups if group.group["service"] == name] == [
            0
        ]

    def test_the_varying_line_is_named(self, estimates):
        [found] = [each for each in estimates[0].opportunities if each.service == "system_varies"]
        assert "line 2" in found.detail

    @pytest.mark.parametrize("name", TTLS)
    @pytest.mark.parametrize("ttl", ["5m", "1h"])
    def test_ttl_advice_is_what_switching_does(self, estimates, name, ttl):
        report, costs = estimates
        [advice] = [each for each in report.ttl if each.service == f"{name} {ttl}"]
        saved = costs[f"{name} 5m"] - costs[f"{name} 1h"]
        assert (advice.current, advice.cheaper) == (ttl, "1h" if saved > 0 else "5m")
        assert advice.difference_usd == pytest.approx(abs(saved), rel=0.05)


def test_a_sample_covers_every_service_and_states_its_error(database, pipeline, monkeypatch):
    large = questions(lambda n: HANDBOOK[:4000], "{} " + "word " * 50, count=300)
    large += conversations(20, 3, cache_control=None, system=HANDBOOK[:4000], tools=None)
    small = questions(lambda _: HANDBOOK, count=4)
    feed(pipeline, exchanges_of(large, service="large"), exchanges_of(small, service="small"))
    whole = {each.service: each for each in build_report(database, Query()).savings}
    assert [each.error_usd for each in whole.values()] == [0, 0]

    monkeypatch.setattr(sampling, "SAMPLE_REQUESTS", 200)
    monkeypatch.setattr(sampling, "LEAST_REQUESTS", 50)
    database.command("TRUNCATE TABLE replays")
    assert build_report(database, Query()).replayed_share == 0
    Replays(database).catch_up(60)
    report = build_report(database, Query())
    assert (report.sampled_share, report.replayed_share) == pytest.approx((0.29, 1), abs=0.03)
    sampled = {each.service: each for each in report.savings}
    assert sampled["small"] == whole["small"]
    groups = build_report(database, Query(by=("conversation",))).groups
    assert 0 < max(group.avoidable_usd / group.cost_usd for group in groups) < 1
    error = abs(sampled["large"].saving_usd - whole["large"].saving_usd)
    assert error <= sampled["large"].error_usd < 0.1 * whole["large"].saving_usd


def test_a_replay_follows_late_requests_and_every_filter(database, pipeline):
    captures = questions(lambda _: HANDBOOK)
    early, late = (
        exchanges_of(part, tenant=tenant, call_site="bot.py:7 in ask", version=tenant)
        for part, tenant in ((captures[:10], "a"), (captures[10:], "b"))
    )
    damaged = replace(exchanges_of(questions(lambda _: "Hi", count=1))[0], messages="!" * 28)
    feed(pipeline, [*early, damaged])
    [first] = build_report(database, Query()).savings
    feed(pipeline, late, early)
    report = build_report(database, Query(by=("tenant", "conversation")))
    [line] = report.savings
    assert line.saving_usd == pytest.approx(2 * first.saving_usd, rel=0.01)
    assert (line.call_site, line.since_version, line.version) == ("bot.py:7 in ask", "a", "b")
    assert [each.version for each in report.opportunities] in (["a", "b"], ["b", "a"])
    assert report.totals.avoidable_usd == pytest.approx(line.saving_usd)
    assert build_report(database, Query(filters={"tenant": "a"})).savings[0].saving_usd == (
        pytest.approx(first.saving_usd)
    )
    assert build_report(database, Query.parse({"since": "2027-01-02"})).savings == []
    [(in_sql,)] = database.tuples("SELECT sum(saving_usd) FROM savings")
    assert in_sql == pytest.approx(line.saving_usd)


def test_a_running_pipeline_replays_in_the_background(database, pipeline):
    pipeline.store([otlp(exchanges_of(questions(lambda _: HANDBOOK)))])
    eventually(lambda: build_report(database, Query()).opportunities)


def test_a_comparison_shows_that_a_fix_ended_the_mismatches(database, pipeline):
    traffic = Traffic()
    chat = traffic.session().turns(1)
    for _ in range(3):
        add_clock(chat)
        chat.turn()
    chat.turn()
    traffic.session().turns(4)
    broken, fixed = traffic.captures[:4], traffic.captures[4:]
    feed(pipeline, exchanges_of(broken, version="1"), exchanges_of(fixed, version="2"))
    report = build_report(database, Query(compare=("1", "2")))
    [pair] = report.comparison
    failures = [(side.own_failures, side.inherited_failures) for side in (pair.before, pair.after)]
    assert failures == [(3, 0), (0, 1)]
    rows = [" ".join(row.split()) for row in report_text(report).splitlines()]
    assert "mismatches, own 3 (75.0%) 0 (0.0%) -75.0 points" in rows


def test_stored_requests_follow_the_price_file(storage, own_prices):
    def totals():
        return json.loads(run_report("--data", storage.data, "--json").stdout)["totals"]

    with storage.open_for_processing() as database, Pipeline(database) as pipeline:
        assert build_report(database, Query()).totals.requests == 0
        captures = conversations(1, 2, edit=swap_tools, model="support-prod")
        feed(pipeline, exchanges_of(captures))
    assert (totals()["unpriced_requests"], totals()["cache_misses"]) == (2, 1)
    own_prices('[names]\nsupport-prod = "claude-opus-5-5"')
    assert totals()["unpriced_requests"] == 2
    with storage.open_for_processing():
        pass
    found = totals()
    assert (found["unpriced_requests"], found["cost_usd"]) == (0, pytest.approx(cost(captures)))
    assert found["wasted_usd"] == pytest.approx(found["missed_tokens"] * (5 - 0.2) / 1e6)


def documents(start, pause, turns):
    """Eight conversations, each about a long document, whose turns follow `pause` seconds apart."""
    traffic = Traffic()
    traffic.clock.now += start
    chats = [traffic.session(system=None, tools=None, pause=pause) for _ in range(8)]
    for turn in range(turns):
        for number, chat in enumerate(chats):
            chat.turn("Go on" if turn else f"Document {number}. {HANDBOOK}")
    return traffic.captures


def kinds(database):
    return [line.kind for line in build_report(database, Query()).savings]


def test_writes_that_are_read_after_midnight_are_kept(database, pipeline):
    exchanges = exchanges_of(documents(14 * 3600 - 45, 5, 3))
    for part in (exchanges[:8], exchanges[8:]):
        feed(pipeline, part)
        assert kinds(database) == []


@pytest.mark.parametrize("other", [{"service": "chat"}, {"version": "2"}])
def test_writes_that_another_deploy_reads_are_kept(database, pipeline, other):
    captures = documents(0, 5, 2)
    feed(pipeline, exchanges_of(captures[:8]))
    assert kinds(database) == []
    # Later traffic shows that the entries have expired, and no reader is known yet.
    later = billed("claude-opus-5-5", usage(10, 10), time="2027-01-01T12:00:00Z")
    feed(pipeline, exchanges_of([later], service="unrelated"))
    assert kinds(database) == ["writes_never_read"]
    feed(pipeline, exchanges_of(captures[8:], **other))
    assert kinds(database) == []


def test_a_month_rests_on_at_least_a_day_and_no_filter_moves_it(database, pipeline):
    feed(pipeline, exchanges_of(conversations(day=-3, cache_control=None), service="job"))
    [line] = build_report(database, Query()).savings
    assert line.monthly_usd == pytest.approx(30 * line.saving_usd)
    later = billed("claude-opus-5-5", usage(10, 10), time="2027-01-01T09:55:00Z")
    feed(pipeline, exchanges_of([later], service="other"))
    for filters in ({}, {"service": "job"}):
        report = build_report(database, Query(filters=filters))
        assert report.savings[0].monthly_usd == pytest.approx(10 * line.saving_usd)
        assert "if this much traffic comes every 3.0 days" in report_text(report)


def test_a_fault_that_a_later_version_fixed_comes_last(database, pipeline):
    def first_line(**filters):
        return build_report(database, Query(filters=filters)).savings[0]

    feed(pipeline, exchanges_of(conversations(day=-2, cache_control=None), version="1"))
    feed(pipeline, exchanges_of(questions(lambda _: HANDBOOK, count=2), service="small"))
    # Neither another environment nor a single request shows that it is fixed.
    feed(
        pipeline,
        exchanges_of(
            conversations(day=-1.5, system=marked(HANDBOOK)), version="2", environment="staging"
        ),
    )
    feed(pipeline, exchanges_of(conversations(1, 1, day=-1.2), version="2"))
    assert first_line().version == "1"
    feed(pipeline, exchanges_of(conversations(day=-1, system=marked(HANDBOOK)), version="2"))
    report = build_report(database, Query())
    small, fixed = [line for line in report.savings if line.saving_usd]
    assert report.savings[-1] == fixed
    assert (small.service, fixed.fixed_in, fixed.monthly_usd) == ("small", "2", None)
    assert ". already fixed in 2" in report_text(report)
    # This report cannot see whether version 2 has the fault.
    assert first_line(version="1").fixed_in == ""


def hand_off(chat):
    del chat.messages[1]["content"][0]  # its thinking
    chat.body |= {"system": "You handle refunds.\n" * 900, "tools": [tool("refund")]}


def route_to_haiku(chat):
    chat.body["model"] = "claude-haiku-5-5"


@pytest.mark.parametrize("switch", [hand_off, route_to_haiku])
def test_a_miss_that_no_fix_saves_is_waste_but_no_saving(database, pipeline, tmp_path, switch):
    captures = conversations(1, 2, edit=switch)
    feed(pipeline, exchanges_of(captures))
    report = build_report(database, Query())
    audit = audit_files(write_captures(tmp_path / "c.jsonl", captures))
    assert report.savings == audit.savings == []
    assert database.tuples("SELECT * FROM savings") == []
    for totals in (asdict(report.totals), audit.totals):
        assert totals["wasted_usd"] > 0 == totals["avoidable_usd"]
        assert totals["reachable_hit_rate"] == totals["cache_hit_rate"]


def test_a_report_gives_the_fix_for_the_framework(database, pipeline):
    feed(pipeline, exchanges_of(conversations(1, 2, edit=add_clock), framework="langchain 1.7.1"))
    [fix] = build_report(database, Query()).fixes
    assert [(fix.fix,)] == database.tuples("SELECT fix FROM savings WHERE measured")
    assert fix.fix != fix_for(fix.cause, fix.edit)
