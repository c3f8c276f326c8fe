"""What `serve` and `process` do to a database before they take any spans."""

from clickhouse_connect.driver.exceptions import DatabaseError

from prefixwatch.processors.pipeline.pricing import follow_prices, put_in_force
from prefixwatch.processors.pipeline.reprice import reprice
from prefixwatch.processors.pipeline.upkeep import rebuild
from prefixwatch.processors.prices.price_file import PriceFile
from prefixwatch.processors.store.damage import is_sign_of_damage, set_aside_damaged_parts
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.schema import migrate


def bring_up_to_date(
    database: Database, retention_days: int | None, prices: PriceFile | None
) -> None:
    """Without a retention or prices, those in force stay. Damaged data does not stop it."""

    def attempt() -> None:
        migrate(database, retention_days)
        if prices:
            put_in_force(database, prices)
        follow_prices(database)
        reprice(database)

    try:
        attempt()
    except DatabaseError as error:
        if not is_sign_of_damage(error):
            raise
        harmed = set_aside_damaged_parts(database)
        attempt()
        rebuild(database, harmed)
