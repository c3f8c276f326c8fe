"""Labels that the caller puts on its calls, for reports."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

MAX_TAGS = 32
MAX_CHARACTERS = 200


class Labels(NamedTuple):
    conversation: str = ""
    tenant: str = ""
    tags: tuple[str, ...] = ()


labels: ContextVar[Labels] = ContextVar("prefixwatch.labels", default=Labels())  # noqa: B039


@contextmanager
def tags(*, conversation: object = None, tenant: object = None, **others: object) -> Iterator[None]:
    """Labels each call made in the block, and in asyncio tasks that it starts.

    Blocks nest, and the inner value wins. `None` changes nothing. Labels are stored as text, cut
    to 200 characters, so keep prompts and secrets out of them.
    """
    outer = labels.get()
    merged = dict(tag.split("=", 1) for tag in outer.tags)
    for name, value in others.items():
        if value is not None:
            merged[_text(name).replace("=", "_")] = _text(value)
    token = labels.set(
        Labels(
            outer.conversation if conversation is None else _text(conversation),
            outer.tenant if tenant is None else _text(tenant),
            tuple(sorted(map("=".join, merged.items()))[:MAX_TAGS]),
        )
    )
    try:
        yield
    finally:
        # A generator may be resumed or closed in another context, which never had these labels.
        with suppress(ValueError):
            labels.reset(token)


def _text(value: object) -> str:
    return str(value)[:MAX_CHARACTERS].encode(errors="replace").decode()
