"""What sums cannot show, read from a bounded sample: gaps between turns, and repeated prefixes.

A conversation's id is a hash, and in the sorting key of `exchanges`. So a range of ids is a fair
sample of whole conversations that costs no work at ingest, and little however much is stored.
"""

from importlib.resources import files
from string import Template

from msgspec import Struct

from prefixwatch.core.fingerprints.records import BREAKPOINT, RECORD_CHARS, Kind
from prefixwatch.core.models import minimum_cached_tokens
from prefixwatch.processors.prices.price_file import real_model
from prefixwatch.processors.reports.deploys import Key
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database

SAMPLE_REQUESTS = 5000
_MOST_SCANNED = 50_000
"""Bounds a report whose filter leaves few of many requests."""


class Sample(Struct):
    """Sums of tokens, or counts, over one deploy's sampled requests. sample.sql defines each."""

    prompt_tokens: float
    minimum_tokens: int
    unmarked_repeated: float
    unmarked_to_write: float
    unmarked_rewritten: float
    short_requests: int
    short_repeated: float
    short_to_read: float
    short_to_write: float
    unshared_written: float
    unshared_sent: float
    varying_line: int
    later_turns: int
    gaps: int
    long_gaps: int
    turns_kept_by_1h: float
    heads_kept_by_1h: float
    heads_lost_by_5m: float


def sample(database: Database, query: Query, requests: int) -> tuple[dict[Key, Sample], float]:
    """`requests` is how many the query covers. Also returns the share of conversations read."""
    # A span may be stamped up to a day ahead of its arrival.
    first_day = f"toDate({max(int(query.since.timestamp()) // 86400 - 1, 0) if query.since else 0})"
    [(stored,)] = database.tuples(
        f"SELECT count() FROM exchanges WHERE toDate(received) >= {first_day}"
    )
    share = min(1.0, SAMPLE_REQUESTS / max(requests, 1), _MOST_SCANNED / max(stored, 1))
    models = [model for (model,) in database.tuples("SELECT DISTINCT model FROM rates")]
    minimums = {model: minimum_cached_tokens(real_model(model)) for model in models}
    sql = Template((files(__package__) / "sample.sql").read_text("utf-8")).substitute(
        where=query.where,
        first_day=first_day,
        last_conversation=int(share * 2**63) - 1,
        share=share,
        most=4 * SAMPLE_REQUESTS,
        record_chars=RECORD_CHARS,
        record_rest=RECORD_CHARS - 8,
        breakpoint=BREAKPOINT,
        deferred_tool=Kind.DEFERRED_TOOL.value,
        usual_minimum=minimum_cached_tokens(""),
    )
    rows = database.rows(
        sql, models=list(minimums), minimums=list(minimums.values()), **query.parameters
    )
    return {
        (row.pop("service"), row.pop("version"), row.pop("model")): Sample(**row) for row in rows
    }, share
