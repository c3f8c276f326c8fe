"""What every screen must say first, because it makes the rest of the screen less trustworthy."""

from prefixwatch.processors.queries.contacts import contact_states
from prefixwatch.processors.queries.status import troubles
from prefixwatch.processors.store.database import Database


def read_banners(database: Database) -> list[str]:
    return [trouble.what for trouble in troubles(database)] + [
        f"Alerts are not reaching {state.contact}: {state.error}"
        for state in contact_states(database)
        if state.error
    ]
