"""Whether the notifier's contacts take what is sent to them."""

from datetime import datetime

from msgspec import Struct

from prefixwatch.processors.store.database import Database


class ContactState(Struct):
    contact: str
    error: str
    """The contact's own words, or empty while it takes notifications."""
    failing_since: datetime | None
    time: datetime


def contact_states(database: Database) -> list[ContactState]:
    """Of the contacts for which a notifier has run in the last hour."""
    rows = database.tuples("""
        SELECT contact, error, failing_since, time FROM contact_states FINAL
        WHERE time > now() - INTERVAL 1 HOUR ORDER BY contact
    """)
    return [ContactState(*row) for row in rows]
