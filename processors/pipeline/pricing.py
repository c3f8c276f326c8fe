"""The prices in force, and the `rates` table made from them, by which SQL multiplies tokens."""

from math import isclose
from typing import Any

import msgspec

from prefixwatch.processors.prices.passes import PriceClass
from prefixwatch.processors.prices.price_file import PriceFile, price_file, use_prices
from prefixwatch.processors.prices.rates import Rates, rates_for
from prefixwatch.processors.store.database import Database

_CLASS = ", ".join(PriceClass._fields[1:])


def prices_in_force(database: Database) -> PriceFile | None:
    """None if it has never been given a price file, so that list prices apply."""
    found = database.tuples("SELECT file FROM price_files ORDER BY as_of DESC LIMIT 1")
    return msgspec.json.decode(found[0][0], type=PriceFile) if found else None


def put_in_force(database: Database, prices: PriceFile) -> None:
    if prices != prices_in_force(database):
        database.insert("price_files", [{"file": msgspec.json.encode(prices).decode()}])
        database.catch_up()


def follow_prices(database: Database) -> bool:
    """Makes this process use the database's prices. True if that changed them."""
    prices = prices_in_force(database)
    if prices is None:
        return False
    changed = prices != price_file()
    if changed:
        use_prices(prices)
    return changed


def add_missing_rates(database: Database, condition: str) -> None:
    """For the `passes` that meet the condition."""
    missing = database.rows(f"""
        SELECT DISTINCT price_key, day, pass_model, {_CLASS} FROM passes
        WHERE {condition} AND price_key NOT IN (SELECT price_key FROM rates)
    """)
    database.insert("rates", [_rated(row | {"model": row["pass_model"]}) for row in missing])
    if missing:
        database.catch_up()


def outdated_rates(database: Database) -> list[dict[str, Any]]:
    """The right row for each that differs from today's prices, or has not been applied in full."""
    stored = database.rows("SELECT * EXCEPT (as_of) FROM rates FINAL")
    return [right for row in stored if not _same(right := _rated(row), row)]


def _rated(row: dict[str, Any]) -> dict[str, Any]:
    rates = rates_for(PriceClass._make(row[name] for name in PriceClass._fields), row["day"])
    return row | (rates or Rates())._asdict() | {"priced": rates is not None, "pending": False}


def _same(right: dict[str, Any], stored: dict[str, Any]) -> bool:
    # ClickHouse may read a number's last bit differently.
    return all(
        isclose(value, stored[name]) if name in Rates._fields else value == stored[name]
        for name, value in right.items()
    )
