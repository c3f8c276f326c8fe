"""Why a request missed the cache. The first cause that applies is the one named."""

from collections.abc import Iterator
from typing import NamedTuple

from prefixwatch.core.causes import UNEXPLAINED, Edit, MissCause
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.core.fingerprints.records import ROLE, THINKING_KINDS, URL_SOURCE, USER, Kind
from prefixwatch.core.models import forgets_thinking
from prefixwatch.core.providers import ANTHROPIC
from prefixwatch.processors.analysis.cache.prompts import Pair
from prefixwatch.processors.analysis.lookup.history import comparable
from prefixwatch.processors.prices.passes import price_class, price_day, top_level
from prefixwatch.processors.prices.price_file import real_model
from prefixwatch.processors.prices.rates import rates_for

FIVE_MINUTES, HOUR = 300, 3600
LOOKBACK = 20

# Where a capture does not say how long a response took, none is taken to be faster than this.
FASTEST_RESPONSE_SECONDS = 1


class Why(NamedTuple):
    cause: MissCause
    detail: str = ""
    first_changed: str | None = None
    edit: Edit | None = None
    parameter: str | None = None
    also: str | None = None
    dropped_for: str = ""


def seconds_between(earlier: Exchange, later: Exchange) -> float | None:
    """From start to start, as a TTL counts. None where either has no time."""
    return (later.time_ns - earlier.time_ns) / 1e9 if earlier.time_ns and later.time_ns else None


def explain(new: Exchange, old: Exchange, pair: Pair | None) -> Why:
    """`pair` is None where the two prompts cannot be compared."""
    why, gap = next(_causes(new, old, pair)), seconds_between(old, new)
    if gap is None or gap <= FIVE_MINUTES:
        return why
    also = None if why.cause in (UNEXPLAINED, "concurrent_write") else why.edit or why.cause
    if _ttl(new, old, pair) == "5m":
        return Why("ttl_expired", f"{gap / 60:.1f} minutes after a turn cached for 5", also=also)
    # Some platforms do not say which TTL they billed, so any other cause is the likelier one.
    if not also and old.cache_write_5m_tokens and not old.cache_write_1h_tokens:
        detail = f"{gap / 60:.1f} minutes after a turn that asked for 1h and was billed for 5m"
        return Why("ttl_downgraded", detail)
    return why


def _causes(new: Exchange, old: Exchange, pair: Pair | None) -> Iterator[Why]:
    if new.model != old.model:
        cause: MissCause = "cheaper_model" if _is_cheaper(new, old) else "model_switched"
        yield Why(cause, f"from {old.model} to {new.model}")
    for name in ("provider", "organization", "workspace"):
        before, after = getattr(old, name), getattr(new, name)
        if before and after and before != after:
            yield Why("workspace_switched", f"{name} from {before} to {after}")
    if pair:
        yield from _edits(pair)
    if comparable(old, new):
        for name in sorted({p.partition("=")[0] for p in {*old.parameters} ^ {*new.parameters}}):
            yield Why("parameter_changed", f"{name} differs from the last turn", parameter=name)
    yield from _removed_thinking(new, old, pair)
    if new.context_edits:
        yield Why("context_edited", "the server's context editing cleared part of the history")
    if pair:
        if pair.newly_compacted():
            yield Why("context_edited", "a compaction block replaced the history")
        yield from _breakpoints(pair)
    section, _, changed = new.cache_miss_reason.partition("_")
    if changed == "changed" and section in ("tools", "system", "messages"):
        yield Why("prefix_edited", "the API's diagnostics say so; fingerprints do not", section)
    gap = seconds_between(old, new)
    took = old.duration_ns / 1e9 or FASTEST_RESPONSE_SECONDS
    if gap is not None and gap < took and new.cache_read_tokens == old.cache_read_tokens:
        yield Why("concurrent_write", "it began before the last turn's write could be read")
    yield Why(UNEXPLAINED, _suspects(new, old, pair))


def _is_cheaper(new: Exchange, old: Exchange) -> bool:
    """Whether the new model's tokens cost less than the old one's would for the same request."""
    used, day = top_level(new), price_day(new)
    now, before = (rates_for(price_class(new, e.model, used), day) for e in (new, old))
    return bool(now and before and now.cost(used) < before.cost(used))


def _ttl(new: Exchange, old: Exchange, pair: Pair | None) -> str:
    """Usage can prove an hour, which a gateway may have set, but not five minutes.

    Writes that the response does not split by TTL are recorded as five-minute ones.
    """
    if _wrote_only_1h(old):
        return "1h"
    unmarked = "1h" if _wrote_only_1h(new) and not old.cache_write_5m_tokens else "5m"
    return (pair and pair.old.ttl) or old.automatic_cache or unmarked


def _wrote_only_1h(exchange: Exchange) -> bool:
    return exchange.cache_write_1h_tokens > 0 and not exchange.cache_write_5m_tokens


def _edits(pair: Pair) -> Iterator[Why]:
    if edit := pair.first_edit():
        yield Why("prefix_edited", edit.detail, edit.path, edit.cause)
    if (at := pair.first_moved_tool()) is not None:
        yield Why("tools_reordered", "the same tools, in another order", pair.new.path(at))
    if (at := pair.first_reordered_keys()) is not None:
        yield Why("keys_reordered", "the same JSON, its keys in another order", pair.new.path(at))


def _removed_thinking(new: Exchange, old: Exchange, pair: Pair | None) -> Iterator[Why]:
    if pair and (at := pair.first_removed_thinking()) is not None:
        yield Why("thinking_removed", "cached thinking was not sent again", pair.old.path(at))
    for path, reason in _newly_dropped(new, old):
        if pair and not pair.old.has(path):
            continue
        was_valid = old.transformations >= 0 and path not in old.transformation_paths
        if reason == PREFIX_MISMATCH and was_valid:
            yield Why(
                "prefix_edited", f"the API reports an edit before {path}; fingerprints do not"
            )
        detail = f"the API dropped a thinking block: {reason}"
        yield Why("thinking_removed", detail, path, dropped_for=reason)
    if pair and forgets_thinking(real_model(new.model)):
        last = pair.new.history.blocks[-1]
        is_question = last.flags & ROLE == USER and last.kind == Kind.TEXT
        if is_question and any(pair.old.cached.of_kind(THINKING_KINDS)):
            yield Why("thinking_removed", f"{new.model} drops earlier thinking at a new question")


def _newly_dropped(new: Exchange, old: Exchange) -> Iterator[tuple[str, str]]:
    """The path and reason of each."""
    before, after = (
        zip(e.transformation_types, e.transformation_paths, e.transformation_reasons, strict=False)
        for e in (old, new)
    )
    gone = {path for kind, path, _ in before if kind == "thinking_dropped"}
    for kind, path, reason in after:
        if kind == "thinking_dropped" and path not in gone:
            yield path, reason


def _breakpoints(pair: Pair) -> Iterator[Why]:
    request = pair.new.history.exchange
    if not pair.old.breakpoints and (pair.new.breakpoints or top_level(request).cached):
        return  # something downstream sets them, and still does
    distance = pair.distance_to_breakpoint(runs_count_once=request.provider == ANTHROPIC)
    if distance is None:
        where = " as far on as the last turn's" if pair.new.breakpoints else ""
        yield Why("no_breakpoint", f"the request has no breakpoint{where}")
    elif distance >= LOOKBACK:
        detail = f"the next breakpoint is {distance} blocks on, and each looks back {LOOKBACK}"
        yield Why("lookback_exceeded", detail)


def _suspects(new: Exchange, old: Exchange, pair: Pair | None) -> str:
    suspects = []
    if not pair and not new.continues_thread:
        suspects.append("an edit, since the fingerprints cannot be compared")
    if seconds_between(old, new) is None:
        suspects.append("an expired entry, since the capture has no times")
    if pair and any(pair.old.blocks.flagged(URL_SOURCE, URL_SOURCE)):
        suspects.append("a URL source whose bytes changed")
    if pair and Kind.UNPINNED_MCP_TOOLSET in pair.new.head.kinds:
        suspects.append("unpinned MCP tools")
    if betas := {*old.betas} ^ {*new.betas}:
        suspects.append(f"changed betas ({', '.join(sorted(betas))})")
    return "suspects: " + "; ".join([*suspects, "a gateway downstream", "an early eviction"])
