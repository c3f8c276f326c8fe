"""The hook under the real Anthropic SDK. `make test-oldest` runs this file on SDK 1.0 too."""

import asyncio
import gc
import gzip
import json
import logging
import random

import anthropic
import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import prefixwatch
from prefixwatch.collector.hook import attempt, watching
from prefixwatch.core.exchange import REPORTING_BETA, SCOPE
from prefixwatch.core.fingerprints.records import decode
from tests.support.hooked import attributes_of
from tests.support.simulated import API_KEY, DROP_BLOCK, MODEL
from tests.support.wire import ASK, MESSAGE, Chunks, mock_client, mock_http, sse, stream_events

THINK = ASK | {"model": MODEL, "extra_body": {"thinking": {"type": "adaptive"}}}


def answer(request):
    return httpx2.Response(200, json=MESSAGE)


def follow_up(first):
    reply = {"role": "assistant", "content": first.content}
    return [*ASK["messages"], reply, {"role": "user", "content": "And then?"}]


def test_every_way_of_calling_gives_one_span(claude, hooked):
    for messages in (claude.messages, claude.with_options(timeout=30).beta.messages):
        messages.create(**THINK)
        list(messages.create(**THINK, stream=True))
        with messages.stream(**THINK) as stream:
            stream.get_final_message()
        messages.with_raw_response.create(**THINK)
        with messages.with_streaming_response.create(**THINK) as response:
            response.read()
    exchanges = hooked.exchanges()
    assert len({exchange.key for exchange in exchanges}) == len(exchanges) == 10
    assert all(x.succeeded and x.intact and x.reply and x.output_tokens for x in exchanges)
    assert hooked.resource_spans[0].scope_spans[0].scope.name == SCOPE


def test_async_calls_keep_their_own_tags(simulator_url, hooked):
    async def talk(client, tenant):
        with prefixwatch.tags(tenant=tenant):
            await client.messages.create(**THINK)
            async with client.beta.messages.stream(**THINK) as stream:
                await stream.get_final_message()

    async def main():
        async with anthropic.AsyncAnthropic(base_url=simulator_url, api_key=API_KEY) as client:
            await asyncio.gather(talk(client, "a"), talk(client, "b"))

    asyncio.run(main())
    exchanges = hooked.exchanges()
    assert sorted(exchange.tenant for exchange in exchanges) == ["a", "a", "b", "b"]
    assert all(exchange.stop_reason for exchange in exchanges)


def test_tags_nest(hooked):
    client = mock_client(answer)
    with (
        prefixwatch.tags(conversation=7, tenant="acme", team="a", step="x=\ud800"),
        prefixwatch.tags(team="b", step=None),
    ):
        client.messages.create(**ASK)
    client.messages.create(**ASK)
    inside, outside = hooked.exchanges()
    assert (inside.conversation_id, inside.tenant) == ("7", "acme")
    assert inside.tags == ("step=x=?", "team=b")
    assert (outside.conversation_id, outside.tenant, outside.tags) == ("", "", ())


def test_a_streamed_reply_links_to_its_echo(claude, hooked):
    with claude.messages.stream(**THINK) as stream:
        first = stream.get_final_message()
    claude.messages.create(**THINK | {"messages": follow_up(first)})
    before, after = hooked.exchanges()
    assert after.prefix_digest == before.full_digest
    assert after.previous_link in before.reply_links
    assert after.transformations == -1


@pytest.mark.parametrize("stream", [False, True])
def test_a_rejection_and_a_drop_name_the_block(claude, hooked, stream):
    edited = THINK | {"messages": follow_up(claude.messages.create(**THINK)), "system": "New"}
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        claude.messages.create(**edited, stream=stream)
    dropping = edited | {"extra_body": {"thinking": DROP_BLOCK}, "betas": [REPORTING_BETA]}
    list(claude.beta.messages.create(**dropping, stream=stream))

    producer, rejected, dropped = hooked.exchanges()
    assert (rejected.status, rejected.error_kind) == (400, "binding")
    assert dropped.transformation_reasons == ("prefix_binding_mismatch",)
    assert (dropped.betas, dropped.mismatch_behavior) == ((REPORTING_BETA,), "drop_block")
    assert rejected.failing_link == dropped.failing_link == producer.reply_links[0]


def test_each_retry_is_a_span(hooked):
    outcomes = iter([httpx2.ConnectError("refused"), 529, 200])

    def flaky(request):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
        body = MESSAGE if outcome == 200 else error
        return httpx2.Response(outcome, json=body, headers={"retry-after-ms": "1"})

    mock_client(flaky, max_retries=2).messages.create(**ASK)
    assert [(x.status, x.error_type) for x in hooked.exchanges()] == [
        (0, "ConnectError"),
        (529, "overloaded_error"),
        (200, ""),
    ]


def test_a_cancelled_call_is_a_span(hooked):
    async def hang(request):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(hang))
    client = anthropic.AsyncAnthropic(api_key=API_KEY, http_client=http)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(client.messages.create(**ASK))
    assert [exchange.error_type for exchange in hooked.exchanges()] == ["CancelledError"]


def test_the_request_is_untouched_unless_the_beta_is_asked_for(span_catcher):
    seen = []

    def record(request):
        seen.append((dict(request.headers), request.content))
        return answer(request)

    client = mock_client(record, default_headers={"anthropic-beta": "other-2026"})
    client.messages.create(**ASK)
    state = random.getstate()
    prefixwatch.instrument()
    client.messages.create(**ASK)
    prefixwatch.flush()
    assert random.getstate() == state
    prefixwatch.instrument(add_beta=True)
    client.messages.create(**ASK)
    prefixwatch.uninstrument()
    client.messages.create(**ASK)

    plain, watched, with_beta, after = seen
    assert plain == watched == after
    assert with_beta == (plain[0] | {"anthropic-beta": f"other-2026,{REPORTING_BETA}"}, plain[1])
    assert len(span_catcher.spans) == 2


@pytest.mark.parametrize("ending", ["close", "drop", "break"])
def test_a_stream_that_is_not_finished(hooked, ending):
    frames = [sse([event]) for event in stream_events(MESSAGE)]
    body = Chunks([*frames[:6], httpx2.ReadError("reset")])
    client = mock_client(lambda request: httpx2.Response(200, stream=body))
    stream = client.messages.create(**ASK, stream=True)
    for count in range(1, 7):
        next(stream)
        assert body.sent == count  # nothing is read ahead
    if ending == "close":
        stream.close()
    elif ending == "break":
        with pytest.raises((anthropic.APIConnectionError, httpx2.ReadError)):
            next(stream)
    del stream
    gc.collect()

    (exchange,) = hooked.exchanges()
    assert (exchange.input_tokens, exchange.stop_reason) == (12, "")
    assert len(decode(exchange.reply)) == 1
    assert bool(exchange.error_type) == (ending == "break")


def test_a_stream_left_open_after_its_last_event(claude, hooked):
    stream = claude.messages.create(**THINK, stream=True)
    while next(stream).type != "message_stop":
        pass
    assert [exchange.stop_reason for exchange in hooked.exchanges()] == ["end_turn"]


@pytest.mark.parametrize("stream", [False, True])
def test_compressed_responses(hooked, stream):
    body = gzip.compress(sse(stream_events(MESSAGE)) if stream else json.dumps(MESSAGE).encode())
    headers = {"content-encoding": "gzip", "content-type": "application/json"}
    chunks = Chunks([body[:50], body[50:]])
    client = mock_client(lambda request: httpx2.Response(200, headers=headers, stream=chunks))
    list(client.messages.create(**ASK, stream=stream))
    (exchange,) = hooked.exchanges()
    assert (exchange.stop_reason, exchange.output_tokens) == ("end_turn", 5)


def test_5000_messages_arrive_whole_whatever_the_limits(span_catcher, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "100")
    prefixwatch.instrument()
    messages = [{"role": ("user", "assistant")[n % 2], "content": str(n)} for n in range(5000)]
    mock_client(answer).messages.create(**ASK | {"messages": messages})
    (exchange,) = span_catcher.exchanges()
    assert exchange.intact
    assert len(decode(exchange.messages)) == 5000


def test_no_secret_leaves_the_process(hooked, caplog):
    caplog.set_level(logging.DEBUG, "prefixwatch")
    content = [
        {"type": "thinking", "thinking": "CANARY", "signature": "CANARY"},
        {"type": "tool_use", "id": "CANARY", "name": "look", "input": {"CANARY": "CANARY"}},
    ]
    error = "messages.1.content.0: The block is bound to a different conversation. It said CANARY."
    headers = {"anthropic-thinking-prefix-mismatch": "kind=system_changed; was=CANARY"}
    responses = iter(
        [
            httpx2.Response(200, json=MESSAGE | {"content": content, "stop_sequence": "CANARY"}),
            httpx2.Response(400, json={"error": {"message": error}}, headers=headers),
        ]
    )
    client = mock_client(lambda _: next(responses), api_key="CANARY", default_query={"k": "CANARY"})
    request = ASK | {
        "system": "CANARY",
        "metadata": {"user_id": "CANARY"},
        "tools": [{"name": "look", "description": "CANARY", "input_schema": {"type": "object"}}],
    }
    first = client.messages.create(**request)
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(**request | {"messages": follow_up(first)})

    assert hooked.exchanges()[1].diagnosis_header == "kind=system_changed"
    assert "CANARY" not in repr([(str(headers), body) for _, headers, body in hooked.posts])
    assert "CANARY" not in caplog.text


@pytest.mark.parametrize(
    "broken",
    [
        "hook.httpx_clients.find_route",
        "hook.call_sites._notable",
        "hook.attempt.Attempt.responded",
        "hook.attempt.Attempt._streamed_body",
        "builder.Builder.build_each",
    ],
)
def test_our_own_bug_never_reaches_the_caller(claude, hooked, monkeypatch, caplog, broken):
    def fail(*args):
        raise RuntimeError("CANARY")

    monkeypatch.setattr(f"prefixwatch.collector.{broken}", fail)
    monkeypatch.setattr(attempt.contained, "_reported", set())
    with claude.messages.stream(**THINK) as stream:
        assert stream.get_final_message().stop_reason == "end_turn"
    prefixwatch.flush()
    assert "RuntimeError" in caplog.text
    assert "CANARY" not in caplog.text


def test_it_joins_a_trace_that_is_not_sampled(hooked):
    tracer = TracerProvider(sampler=ALWAYS_OFF).get_tracer("application")
    with tracer.start_as_current_span("job") as job:
        mock_client(answer).messages.create(**ASK)
    prefixwatch.flush()
    (span,) = hooked.spans
    context = job.get_span_context()
    assert int.from_bytes(span.trace_id) == context.trace_id
    assert int.from_bytes(span.parent_span_id) == context.span_id
    assert attributes_of(span)["gen_ai.usage.input_tokens"] == 12 + 100 + 30


@pytest.mark.skipif(not hasattr(anthropic.Anthropic, "open_telemetry"), reason="it has no spans")
def test_a_given_provider_gets_the_span_and_tokens_count_once(span_catcher):
    memory, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    prefixwatch.instrument(tracer_provider=provider)
    mock_client(answer, open_telemetry={"tracer_provider": provider}).messages.create(**ASK)
    assert prefixwatch.flush()

    spans = {span.instrumentation_scope.name == SCOPE: span for span in memory.get_finished_spans()}
    ours, sdk = spans[True], spans[False]
    assert ours.parent.span_id == sdk.context.span_id
    assert ours.attributes["prefixwatch.usage.input"] == 12
    assert "gen_ai.usage.input_tokens" in sdk.attributes
    assert "gen_ai.usage.input_tokens" not in ours.attributes
    assert not span_catcher.posts


def test_other_endpoints_give_no_span(hooked):
    mock_client(lambda request: httpx2.Response(200, json={"data": []})).models.list()
    assert hooked.exchanges() == []


def test_a_sink_gets_calls_without_credentials_or_export(span_catcher):
    original, calls = httpx2.Client.send, []
    watching.attach(calls.append)
    mock_client(answer).messages.create(**ASK)
    watching.detach(calls.append)
    assert [json.loads(call.response_body) for call in calls] == [MESSAGE]
    assert API_KEY not in repr(calls)
    assert httpx2.Client.send is original
    assert not span_catcher.posts


@pytest.mark.parametrize("url", ["https://chat.invalid/channels/1/messages", "https://a.invalid/"])
def test_other_traffic_is_neither_watched_nor_changed(span_catcher, url):
    prefixwatch.instrument(add_beta=True, recover=True)
    response = mock_http(answer).post(url, json=ASK)
    assert "anthropic-beta" not in response.request.headers
    assert span_catcher.exchanges() == []


def test_a_client_that_sends_through_another_counts_once(hooked):
    mock_client(mock_http(answer).send).messages.create(**ASK)
    assert len(hooked.exchanges()) == 1


def test_a_body_that_is_an_iterator_is_sent_whole_and_counted(span_catcher):
    prefixwatch.instrument(add_beta=True, recover=True)
    body, headers = json.dumps(ASK).encode(), {"anthropic-version": "2023-06-01"}
    url = "https://a.invalid/v1/messages"
    response = mock_http(answer).post(url, content=iter([body]), headers=headers)
    assert response.request.read() == body
    assert response.request.headers["anthropic-beta"] == REPORTING_BETA
    assert [(x.output_tokens, x.intact) for x in span_catcher.exchanges()] == [(5, False)]
