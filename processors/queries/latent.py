"""What share of conversations will break on a model that checks thinking, and by which problem."""

from collections.abc import Sequence
from typing import Any

from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.pipeline.conversations import CONVERSATION
from prefixwatch.processors.queries.problem_model import LATENT, LatentShare
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.store.database import Database, integers


def latent_shares(
    database: Database, scope: Scope, problems: Sequence[dict[str, Any]]
) -> LatentShare | None:
    """Sets `conversation_share` in each latent row of `problem_rows`, and gives that of them all.

    The whole is the conversations of the same services on models that do not check.
    """
    if not (latent := [row for row in problems if row["kind"] == LATENT]):
        return None
    rows = database.tuples(
        f"""
        SELECT service, environment, uniq({CONVERSATION})
        FROM usage
        WHERE {scope.period(1)} AND {scope.matching(NAMES)}
            AND service IN {{services:Array(String)}}
            AND model NOT IN (SELECT model FROM checked_models FINAL WHERE runs_check)
        GROUP BY service, environment
        """,
        services=sorted({row["service"] for row in latent}),
        **scope.filters,
    )
    totals = {(service, environment): count for service, environment, count in rows}
    for row in latent:
        total = totals.get((row["service"], row["environment"]), 0)
        row["conversation_share"] = row["conversations"] / max(total, row["conversations"])
    [(affected,)] = database.tuples(
        f"""
        SELECT uniqExact(service, environment, conversation_hash) FROM failures
        WHERE type = 'warning' AND {scope.where}
            AND problem_key IN {integers(row["problem_key"] for row in latent)}
        """,
        **scope.filters,
    )
    concerned = {(row["service"], row["environment"]) for row in latent}
    whole = max(sum(totals.get(each, 0) for each in concerned), affected, 1)
    return LatentShare(affected, whole, affected / whole)
