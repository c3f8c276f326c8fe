"""Picks out the requests that can have no finding. The pipeline does the same in SQL."""

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.lookup.pool import By, Pool
from prefixwatch.processors.analysis.request import appends_to
from prefixwatch.processors.prices.passes import iterations, top_level


def is_routine(exchange: Exchange, pool: Pool) -> bool:
    """The API reported nothing, and it only appended to its predecessor and read its cache."""
    if exchange.reported:
        return False
    link = exchange.previous_link
    if not link:
        return True
    matches = pool.fetch(By.REPLY, [link], outline=True).get(link, ())
    if len(matches) != 1 or not appends_to(exchange, matches[0]):
        return False
    before = matches[0]
    if exchange.organization != before.organization:
        return False
    left = top_level(before).cached
    # A later pass reads what the first had to write, so their sum can hide a miss.
    read = iterations(exchange)[0].tokens.cache_read if exchange.iterations else left
    return not exchange.succeeded or min(exchange.cache_read_tokens, read) >= left
