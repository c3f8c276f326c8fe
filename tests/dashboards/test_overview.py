"""The page's figures, on findings that a test states."""

from datetime import UTC, datetime

from markupsafe import Markup

from tests.support.history import History
from tests.support.server import get


def test_incidents_are_counted_once_and_unpriced_waste_is_not_zero(server):
    rows = ({"incident": f"{n // 2}", "cause": f"{n}", "wasted_usd": None} for n in range(120))
    History(server.database, datetime.now(UTC)).findings(-1, "mismatch", *rows)
    text = Markup(get(server.url).data.decode().replace("<", " <")).striptags()
    assert "Incidents 60 120 mismatches" in text
    assert "no price" in text
