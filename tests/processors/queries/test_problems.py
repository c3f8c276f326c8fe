"""Problems, their figures and their states, on simulated traffic through the pipeline."""

from datetime import UTC, datetime, timedelta

import pytest

from prefixwatch.core.errors import BadRequest
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.queries import actions
from prefixwatch.processors.queries.incidents import find_incidents
from prefixwatch.processors.queries.markdown import problem_markdown
from prefixwatch.processors.queries.problem import describe_problem
from prefixwatch.processors.queries.problems import ProblemQuery, find_problems
from prefixwatch.processors.queries.verify import verify_problem, verify_service
from prefixwatch.sources.storage import Storage
from tests.support.deploys import Service, drop_oldest_turn, edit_message, edit_system
from tests.support.spans import otlp

HOUR = 3600
REJECTING = {"thinking": {"type": "adaptive"}}
TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Storage(tmp_path_factory.mktemp("data")).open_for_processing() as found:
        yield found


@pytest.fixture(scope="module")
def pipeline(database):
    with Pipeline(database) as running:
        yield running


@pytest.fixture
def service(pipeline, database):
    return Service(pipeline, database)


def test_figures_are_by_version_and_tell_own_from_inherited(service, database):
    begun = service.converse("5.0", tenant="acme")
    service.converse("5.1", 4, bug=edit_system, tenant="acme")
    service.converse("5.1", bug=edit_system, chat=REJECTING, tenant="zeta", conversation_id="c-1")
    edit_system(begun)
    service.turns(begun, "5.1", tenant="acme")
    service.converse("5.2")
    problem = service.problem()
    assert (problem.state, problem.severity, problem.title) == (
        *("open", "critical", "system_rerendered at system"),
    )
    assert (problem.requests, problem.incidents, problem.rejected, problem.tenants) == (6, 6, 1, 2)
    assert [(v.version, v.requests, v.own, v.inherited) for v in problem.versions] == [
        ("5.1", 16, {"dropped": 4, "rejected": 1}, {"dropped": 1}),
        ("5.2", 3, {}, {}),
    ]
    assert (problem.example.conversation, problem.rollout_only) == ("c-1", False)
    assert service.problem(tenant="zeta").requests == 1
    assert service.listing(until="1h").problems == []
    assert find_problems(database, problem.id[:9].upper()) == [problem.id]

    detail = describe_problem(database, problem.id)
    assert [(t.tenant, t.requests) for t in detail.by_tenant] == [("zeta", 1), ("acme", 5)]
    assert [(stuck.conversation, stuck.tenant) for stuck in detail.stuck] == [("c-1", "zeta")]
    assert sum(point.own for point in detail.timeline) == 5
    text = problem_markdown(detail)
    assert "- `5.1`: 16 requests; own failures: 4 dropped, 1 rejected; inherited: 1 dropped" in text


def test_a_conversation_that_was_answered_again_is_not_stuck(service, database):
    chat = service.converse("1", bug=edit_system, chat=REJECTING)
    chat.body["system"] = chat.body["system"].removesuffix(" Be brief.")
    service.turns(chat, "1")
    assert describe_problem(database, service.problem().id).stuck_conversations == 0


def test_a_rollout_is_named_as_the_cause(service):
    chat = service.converse("1")
    edit_system(chat)
    service.turns(chat, "2")
    assert "the rollout itself caused this" in service.problem().fix


def test_environments_are_problems_of_their_own(service, database):
    names = ["production", "", "qa", "Staging", "stg", "test", "dev"]
    for name in names:
        service.converse("1", bug=edit_system, environment=name)
    found = {problem.environment: problem for problem in service.listing().problems}
    assert [found[name].severity for name in names] == ["critical"] * 3 + ["warning"] * 4
    actions.snooze(database, found["Staging"].id, TOMORROW)
    assert service.problem(state="snoozed").environment == "Staging"


def test_only_an_own_failure_in_the_fix_or_later_reopens(service, database):
    service.converse("old")
    broken = service.converse("buggy", bug=edit_system)
    actions.resolve(database, service.problem().id, "fixed")
    service.converse("buggy", bug=edit_system)
    assert service.problem().state == "resolved"
    service.turns(broken, "fixed")
    service.converse("old", bug=edit_system)
    problem = service.problem()
    assert (problem.state, problem.resolved_in, problem.requests) == ("resolved", "fixed", 4)
    service.converse("a later one", bug=edit_system)
    assert service.problem().state == "regressed"

    actions.resolve(database, problem.id)
    assert service.problem().state == "resolved"
    service.converse("old", bug=edit_system)
    assert service.problem().state == "regressed"
    actions.resolve(database, problem.id, "fixed")
    assert service.problem().state == "regressed"
    actions.reopen(database, problem.id)
    assert service.problem().state == "open"


def test_a_day_of_traffic_resolves_and_silence_does_not(service, database):
    service.ago = 90 * HOUR
    service.converse("1", bug=edit_system)
    service.ago = 40 * HOUR
    service.converse("1")
    service.ago = 20 * HOUR
    service.converse("1", environment="staging")
    service.simulator.fail(401)
    service.turns(service.chat(), "1")
    assert service.problem().state == "open"
    service.converse("1")
    assert service.problem().state == "resolved"
    service.ago = 0
    service.converse("1", bug=edit_system)
    assert service.problem().state == "regressed"


def test_a_snooze_ends_when_drops_become_400s_or_at_ten_times_the_rate(service, database):
    service.ago = HOUR
    service.converse("1", 2, bug=edit_system)
    actions.snooze(database, service.problem().id, TOMORROW)
    service.ago = 0
    chat = service.converse("1", bug=edit_system)
    service.turns(chat, "1", 8)
    assert service.problem().state == "snoozed"
    service.turns(chat, "1", 31)  # twenty or more, on one side or the other of a slot's edge
    assert service.problem().state == "open"

    actions.snooze(database, service.problem().id, TOMORROW)
    assert service.problem().snoozed_until.date() == TOMORROW.date()
    service.converse("1", bug=edit_system, chat=REJECTING)
    assert service.problem().state == "open"
    actions.snooze(database, service.problem().id, TOMORROW)
    service.converse("1", bug=edit_system, chat=REJECTING)
    assert service.problem().state == "snoozed"


@pytest.mark.parametrize(
    ("label", "field"), [("tenant", "tenant"), ("conversation", "conversation_id")]
)
def test_a_snooze_of_labels_holds_for_the_failures_that_it_names(service, database, label, field):
    labels = {"alertname": "PrefixBindingMismatch", "service": service.name, label: "acme"}
    actions.save_snooze(database, actions.Snooze(labels, TOMORROW))
    service.converse("1", bug=edit_system, **{field: "acme"})
    assert service.problem().state == "snoozed"
    service.converse("1", bug=edit_system, **{field: "zeta"})
    service.converse("1", bug=edit_system, **{field: "acme"})
    assert service.problem().state == "open"


def test_warnings_and_cache_misses_are_problems_and_a_dollar_counts_once(service, database):
    def conversation(model, bug):
        chat = service.chat(model=model, cache_control={"type": "ephemeral"})
        chat.body["system"] += " Quote the policy." * 2000
        service.turns(chat, "1", 2)
        bug(chat)
        service.turns(chat, "1")

    conversation("claude-fable-5-2", edit_system)
    conversation("claude-opus-5", edit_system)
    service.converse("1", 3, chat={"model": "claude-opus-5"})
    listing = service.listing()
    mismatch, latent, miss = listing.problems
    assert [(p.kind, p.cause, p.place, p.requests) for p in (latent, miss)] == [
        ("latent_mismatch", "system_rerendered", "system", 1),
        ("cache_miss", "prefix_edited", "system", 1),
    ]
    assert (latent.conversation_share, listing.latent.conversations) == (0.25, 4)
    sql = "SELECT sum(wasted_usd) FROM cache_misses WHERE service = {name:String}"
    [(wasted,)] = database.tuples(sql, name=service.name)
    assert listing.wasted_usd == pytest.approx(wasted)
    assert min(mismatch.wasted_usd, miss.wasted_usd) > 0
    assert miss.example.request_id.startswith("req_")


def test_pages_and_sorts(service):
    service.converse("1", 2, bug=edit_system)
    service.converse("1", turns=4, bug=edit_message)
    first = service.listing(sort="requests", limit="1")
    second = service.listing(sort="requests", limit="1", after=first.next)
    assert [page.problems[0].requests for page in (first, second)] == [2, 1]
    assert (first.total, second.next) == (2, None)
    assert service.listing(sort="last_seen").problems[0].cause == "message_edited"


@pytest.mark.parametrize(
    "given",
    [
        *({"tennant": "x"}, {"state": "shut"}, {"sort": "x"}, {"limit": "0"}, {"after": "-1"}),
        *({"since": "soon"}, {"since": "1h", "until": "2h"}),
    ],
)
def test_no_parameter_is_ignored(given):
    with pytest.raises(BadRequest):
        ProblemQuery.parse(given)


@pytest.mark.parametrize("bug", [edit_system, drop_oldest_turn])
def test_clean_needs_conversations_that_got_as_far(service, database, bug):
    def verdict(version):
        service.send()
        return verify_problem(database, problem.id, version)

    broken = service.converse("1", 2, turns=5, bug=bug)
    for _ in range(5):
        bug(broken)
        service.turns(broken, "1")
    service.converse("1", 14, turns=5)
    problem = service.listing(sort="requests").problems[0]
    assert (verdict("1").verdict, verdict("2").verdict) == ("failing", "too_early")
    service.converse("2", 25, turns=4)
    service.converse("2", 23, turns=5)
    bug(broken)
    service.turns(broken, "2")
    early = verdict("2")
    assert (early.verdict, early.turns, early.conversations) == ("too_early", 5, 23)
    assert (early.needed, early.own, early.inherited) == (24, 0, 1)
    service.converse("2", turns=5)
    assert verdict("2").verdict == "clean"


def test_a_canary_fails_only_on_what_is_new_in_it(service, database):
    def verdict(version):
        service.send()
        return verify_service(database, service.name, version)

    service.converse("1", bug=edit_system)
    service.converse("2", bug=edit_system)
    service.converse("2", 25, turns=1)
    assert verdict("2").verdict == "too_early"
    service.converse("2", 20, turns=2)
    assert verdict("2").verdict == "clean"
    service.converse("2", turns=4, bug=edit_message)
    assert [problem.cause for problem in verdict("2").new_problems] == ["message_edited"]
    actions.resolve(database, service.problem(cause="message_edited").id, "3")
    assert verdict("2").verdict == "failing"
    actions.resolve(database, service.problem(cause="system_rerendered").id)
    service.converse("3", bug=edit_system)
    assert verdict("3").verdict == "failing"
    with pytest.raises(BadRequest, match="No service"):
        verify_service(database, "a typo", "2")


def canary(service, database, version):
    service.send()
    return verify_service(database, service.name, version)


def test_an_old_replica_does_not_excuse_a_fix_that_failed(service, database):
    service.converse("1", bug=edit_system)
    actions.resolve(database, service.problem().id, "2")
    broken = service.converse("1", bug=edit_system)
    service.turns(broken, "2")
    assert not canary(service, database, "2").new_problems
    service.converse("2", bug=edit_system)
    assert canary(service, database, "2").verdict == "failing"
    service.converse("3", bug=edit_system)
    assert not canary(service, database, "3").new_problems


@pytest.mark.parametrize("fixed_in", ["4", ""])
def test_resolving_a_regression_does_not_clear_its_deploy(service, database, fixed_in):
    service.converse("1", bug=edit_system)
    service.converse("2")
    actions.resolve(database, service.problem().id, "2")
    service.converse("3", bug=edit_system)
    actions.resolve(database, service.problem().id, fixed_in)
    assert canary(service, database, "3").verdict == "failing"


@pytest.mark.parametrize(("then", "verdict"), [("1", "failing"), ("2", "clean")])
def test_a_deploy_that_was_rolled_back_excuses_nothing(service, database, then, verdict):
    deploy(service, f"1 2! {then}")
    service.converse("3", 20, turns=2)
    service.converse("3", bug=edit_system)
    result = canary(service, database, "3")
    assert result.verdict == verdict
    assert ("1 of its own requests failed" in result.reason) == (verdict == "clean")


def deploy(service, history):
    """Each word is a conversation, in order. `2!` has the bug, and `2s` is in staging."""
    for number, word in enumerate(history.split()):
        service.ago, bug = 900 - 60 * number, edit_system if "!" in word else None
        environment = "staging" if "s" in word else "production"
        service.converse(word.strip("!s-"), bug=bug, environment=environment)
    service.ago = 0


@pytest.mark.parametrize(
    ("history", "is_new"),
    [
        ("- 2! 3! -", False),  # A job that names no version is no rollback.
        ("1 2! 3s 2 1 3!", True),
        ("1 3s 2! 3! 2!", False),
    ],
)
def test_a_canary_is_judged_by_its_own_environments_deploys(service, database, history, is_new):
    deploy(service, history)
    assert bool(canary(service, database, "3").new_problems) == is_new


def test_an_aborted_canary_is_not_what_the_next_one_replaces(service, database):
    deploy(service, "1! 2 1! 3! 1!")
    actions.resolve(database, service.problem().id, "9")
    assert not canary(service, database, "3").new_problems


def test_a_rollback_resolves_until_the_later_version_fails_again(service, database):
    deploy(service, "1 2! 1")
    actions.resolve(database, service.problem().id, "1")
    assert service.problem().state == "resolved"
    service.converse("2", bug=edit_system)
    assert service.problem().state == "regressed"


def edit_and_strip(chat):
    edit_system(chat)
    for message in chat.messages[1::2]:
        message["content"] = [each for each in message["content"] if each["type"] != "thinking"]


@pytest.mark.parametrize(
    ("bug", "chat", "kind"),
    [
        (edit_and_strip, None, "thinking_stripped"),
        (edit_system, {"model": "claude-opus-5"}, "latent_mismatch"),
    ],
)
def test_hiding_an_edit_is_no_fix(service, database, bug, chat, kind):
    service.converse("1", bug=edit_system)
    problem = service.problem().id
    service.converse("1.5", bug=bug, chat=chat)
    service.converse("2", 20, bug=bug, chat=chat)
    service.send()
    result = verify_problem(database, problem, "2")
    assert result.verdict == "failing"
    assert result.reason.endswith(f"now shows as {kind}")


def test_an_old_problem_does_not_fail_a_canary_that_is_not_yet_summed(
    service, database, monkeypatch
):
    service.converse("1", bug=edit_system)
    service.send()
    monkeypatch.setattr("prefixwatch.processors.pipeline.rollup.note_deploys", lambda *_: None)
    service.converse("2", bug=edit_system)
    service.converse("2", turns=4, bug=edit_message)
    service.send()
    new = verify_service(database, service.name, "2").new_problems
    assert [problem.cause for problem in new] == ["message_edited"]


def test_conversations_that_open_with_the_same_words_are_counted_apart(service, database):
    service.same_opening = True
    service.converse("1", 3, bug=edit_system)
    service.converse("2", 20)
    result = verify_problem(database, service.problem().id, "2")
    assert (result.verdict, result.conversations, result.turns) == ("clean", 20, 3)


def test_naming_an_environment_does_not_fix_a_problem(service, database):
    service.converse("1", bug=edit_system, environment="")
    service.converse("2", bug=edit_system)
    assert verify_problem(database, service.problem(environment="").id, "2").verdict == "failing"


def test_requests_that_are_not_analysed_yet_prove_nothing(service, database, pipeline):
    service.converse("1", bug=edit_system)
    problem = service.problem().id
    service.converse("2", 20, turns=4, bug=edit_message)
    with pipeline._analysing:
        pipeline.store([otlp(service.unsent)])
        result = verify_problem(database, problem, "2")
    assert (result.verdict, result.requests, result.conversations) == ("too_early", 80, 0)
    pipeline.settle()
    assert "a new one of its own" in verify_problem(database, problem, "2").reason


def test_a_version_cannot_mute_a_service_that_sends_none(service, database):
    service.converse("", bug=edit_system)
    with pytest.raises(BadRequest, match="never sent a version"):
        actions.resolve(database, service.problem().id, "2")


def test_a_rollouts_inherited_failure_does_not_excuse_a_canarys_own(service, database):
    service.ago = 3000
    chat = service.turns(service.chat(), "1", 2)
    service.ago = 2900
    edit_system(chat)
    service.turns(chat, "2")
    service.ago = 0
    service.converse("3", 20, bug=edit_system)
    service.send()
    result = verify_service(database, service.name, "3")
    assert (result.verdict, result.own) == ("failing", 20)


def test_a_warning_that_got_a_400_counts_as_rejected_also_if_stored_earlier(service, database):
    chat = service.turns(service.chat(), "1", 2)
    thinking = chat.messages[1]["content"][0]
    thinking["signature"] = thinking["signature"][:20]
    service.turns(chat, "1")
    problem = describe_problem(database, service.problem().id)
    assert (problem.kind, problem.rejected) == ("signature_corrupted", 1)
    assert (problem.example.outcome, problem.stuck_conversations) == ("rejected", 1)

    row = {"type": "warning", "service": service.name, "kind": "beta_missing"}
    details = "the API rejected the request", "the API would reject the request"
    database.insert("findings", [row | {"key": n, "detail": d} for n, d in enumerate(details)])
    earlier = service.problem(kind="beta_missing")
    assert (earlier.requests, earlier.rejected) == (2, 1)


def test_a_short_name_is_not_taken_for_the_start_of_an_incident(service, database):
    service.converse("1", bug=edit_system)
    incident = service.problem().example.incident
    assert incident in find_incidents(database, incident[:4])
    assert find_incidents(database, incident[:3]) == []
