"""The simulator's front: routing, accounts, scripted replies and the record of its traffic."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from .binding import Failure, check, check_fallback, report
from .cache import Cache
from .diagnosis import refuse
from .errors import ApiError
from .generation import Generator, check_resumption, read_prompt
from .prefix import World
from .replies import Reply
from .request import Account, Json, Request, parse, parse_betas
from .response import Response, event_stream
from .server import serve
from .signing import Signer
from .threads import Threads

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"
_CREDENTIALS = ("x-api-key", "authorization")


class Simulator:
    """A Messages API in this process. Safe to call from several threads.

    `seed` makes ids and signatures repeatable. `clock` gives seconds since the epoch. With
    `enforced=False`, accounts let a mismatch through on the models that leave it to them. With
    `record=True`, `captures` collects each exchange in the capture format, without credentials.
    `responder` is given each request's body when no reply is queued; None means the default reply.
    """

    def __init__(
        self,
        *,
        seed: int | str | None = None,
        clock: Callable[[], float] = time.time,
        enforced: bool = True,
        record: bool = False,
        responder: Callable[[Json], Reply | None] | None = None,
    ) -> None:
        self.clock = clock
        self.enforced = enforced
        self.record = record
        self.responder = responder
        # By API key. Any other key is an organization of its own.
        self.accounts: dict[str, Account] = {}
        self.world = World()
        self.captures: list[Json] = []
        self._signer = Signer(seed)
        self._generator = Generator(self._signer, Cache())
        self._threads = Threads()
        self._replies: deque[Reply] = deque()
        self._errors: deque[ApiError] = deque()
        self._lock = threading.Lock()

    def script(self, *replies: Reply | list[Json]) -> None:
        """Queue replies, or just their content, for the next requests that succeed."""
        self._replies.extend(r if isinstance(r, Reply) else Reply(r) for r in replies)

    def fail(self, status: int, *, times: int = 1) -> None:
        """Answer the next requests with an error, such as 429 or 529."""
        error = ApiError(status, "Simulated failure", headers={"retry-after-ms": "1"})
        self._errors.extend([error] * times)

    def serve(self, host: str = "127.0.0.1", port: int = 0) -> AbstractContextManager[str]:
        """Listen in the background, by default on a free port, and give the base URL."""
        return serve(self.handle, host, port)

    def post(
        self,
        body: Json,
        *,
        betas: Iterable[str] = (),
        api_key: str = "sk-ant-simulated",
        headers: Mapping[str, str] | None = None,
        path: str = MESSAGES,
    ) -> Response:
        """`handle`, for a body that is still a dict."""
        sent = {"x-api-key": api_key, **(headers or {})}
        if names := ",".join(betas):
            sent["anthropic-beta"] = names
        return self.handle(path, sent, msgspec.json.encode(body))

    def handle(self, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Answer one POST. It never sleeps and opens no socket."""
        headers = {name.lower(): value for name, value in headers.items()}
        account = self._account(headers)
        failures: list[Failure] = []
        parsed = None
        with self._lock:
            now, request_id = self.clock(), self._signer.new_id("req")
            try:
                parsed = parse(body)
                response = self._answer(path, headers, parsed, account, now, failures)
            except ApiError as error:
                response = _json(error.body(request_id), error.status, error.headers)
            response.failures = failures
            response.headers |= {
                "request-id": request_id,
                "anthropic-organization-id": account.organization,
                "anthropic-workspace-id": account.workspace,
            }
            if self.record and parsed is not None:
                self.captures.append(_capture(now, path, headers, parsed, response))
        return response

    def _account(self, headers: Mapping[str, str]) -> Account:
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        account = self.accounts.get(key) or Account.of_key(key, enforced=self.enforced)
        if workspace := headers.get("anthropic-workspace-id"):
            return replace(account, workspace=workspace)
        return account

    def _answer(
        self,
        path: str,
        headers: Mapping[str, str],
        body: Json,
        account: Account,
        now: float,
        failures: list[Failure],
    ) -> Response:
        route = path.partition("?")[0]
        if not route.endswith((MESSAGES, COUNT_TOKENS)):
            raise ApiError(404, f"The simulator answers {MESSAGES} and {COUNT_TOKENS}.")
        if self._errors:
            raise self._errors.popleft()
        try:
            body = self._threads.expand(body, parse_betas(headers), account.organization, now)
            request = Request.build(body, headers, account)
            verdict = check(request, self.world)
            prompt, applied = read_prompt(request, verdict, self.world)
        except (AttributeError, KeyError, TypeError, RecursionError) as error:
            # `parse` checks only the outline of a body, so a malformed field surfaces here.
            raise ApiError(400, f"A field is missing or has the wrong type: {error!r}") from error
        failures += verdict.failures
        if rejection := verdict.rejection:
            raise refuse(request, rejection, self._signer.trails.get(rejection.seal.id))
        if route.endswith(COUNT_TOKENS):
            return _json({"input_tokens": prompt.tokens})
        if "max_tokens" not in body:
            raise ApiError(400, "max_tokens: Field required")
        check_resumption(request, verdict)

        reply = self._next_reply(body)
        opening = report(request, verdict)
        if reply.fallback_model:
            verdict = check_fallback(request, reply.fallback_model, self.world)
            failures[:] = verdict.failures
        message = self._generator.generate(request, verdict, prompt, applied, reply, now)
        if body.get("thread"):
            self._threads.hold(request, message, now)
        if body.get("stream"):
            content_type = {"content-type": "text/event-stream; charset=utf-8"}
            response = Response(200, content_type, event_stream(message, opening))
        else:
            response = _json(message)
        return replace(response, message=message, latency=reply.latency, pace=reply.pace)

    def _next_reply(self, body: Json) -> Reply:
        if self._replies:
            return self._replies.popleft()
        return (self.responder(body) if self.responder else None) or Reply()


def _json(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    all_headers = {"content-type": "application/json", **(headers or {})}
    return Response(status, all_headers, msgspec.json.encode(body))


def _capture(
    now: float, path: str, headers: Mapping[str, str], body: Json, response: Response
) -> Json:
    return {
        "time": datetime.fromtimestamp(now, UTC).isoformat().replace("+00:00", "Z"),
        "request": {
            "url": f"http://{headers.get('host', 'simulator.invalid')}{path}",
            "headers": {name: value for name, value in headers.items() if name not in _CREDENTIALS},
            "body": body,
        },
        "response": {
            "status": response.status,
            "headers": response.headers,
            "body": response.body.decode() if response.streamed else response.json(),
        },
    }
