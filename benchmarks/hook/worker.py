"""One contender of `benchmarks.hook`, in its own process. It reads a case a line, and answers it.

The SDK is real and its transport is canned. Spans are exported over OTLP to the parent process.
"""

import gc
import json
import sys
import time

import anthropic
import httpx2

from benchmarks.hook.traffic import MODEL, Traffic

CALLS = 20


class Prefixwatch:
    def __init__(self):
        import prefixwatch

        self.on, self.off = prefixwatch.instrument, prefixwatch.uninstrument
        self.flush = prefixwatch.flush


class Peer:
    def __init__(self):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider, instrumentor = TracerProvider(), AnthropicInstrumentor()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self.on = lambda: instrumentor.instrument(tracer_provider=provider)
        self.off, self.flush = instrumentor.uninstrument, provider.force_flush


class Worker:
    def __init__(self, contender):
        self.contender = contender
        self.traffic = Traffic(seed=1)
        self.frames = self.traffic.reply_frames()
        self.body = json.dumps(self.traffic.reply).encode()
        self.stream = False
        http = httpx2.Client(transport=httpx2.MockTransport(self.respond))
        self.client = anthropic.Anthropic(api_key="simulated", http_client=http)

    def respond(self, request):
        kind = "text/event-stream" if self.stream else "application/json"
        headers = {"content-type": kind, "request-id": f"req_{time.time_ns():024}"}
        chunks = iter(self.frames if self.stream else [self.body])
        return httpx2.Response(200, headers=headers, content=chunks)

    def histories(self, length, unseen):
        """The calls to time, and the turn before them in each conversation."""
        if unseen:
            return [self.traffic.history(length) for _ in range(CALLS)], [self.traffic.history(1)]
        turns = min(CALLS, max(1, length // 20))
        timed, earlier = [], []
        for _ in range(CALLS // turns):
            history = self.traffic.history(length + turns)
            first, *rest = (history[: len(history) - 2 * n] for n in range(turns, -1, -1))
            earlier.append(first)
            timed += rest
        return timed, earlier

    def send(self, histories):
        """CPU seconds of all threads, until the spans are delivered."""
        gc.collect()
        began = time.process_time()
        for messages in histories:
            response = self.client.messages.create(
                model=MODEL,
                max_tokens=1024,
                system=self.traffic.system,
                tools=self.traffic.tools,
                messages=messages,
                stream=self.stream,
            )
            for _ in response if self.stream else ():
                pass
        assert self.contender.flush()
        return time.process_time() - began

    def measure(self, length, stream, unseen):
        """Milliseconds added to a call, against the same calls made just before and just after."""
        self.stream = stream
        timed, earlier = self.histories(length, unseen)
        before = self.send(timed)
        self.contender.on()
        self.send(earlier)
        watched = self.send(timed)
        self.contender.off()
        return (watched - (before + self.send(timed)) / 2) / len(timed) * 1000


if __name__ == "__main__":
    worker = Worker({"prefixwatch": Prefixwatch, "peer": Peer}[sys.argv[1]]())
    for line in sys.stdin:
        print(worker.measure(*json.loads(line)), flush=True)
