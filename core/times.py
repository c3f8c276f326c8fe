"""Times as users write them."""

import re
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str) -> datetime:
    """A time ago, such as 7d, or an ISO 8601 time, in UTC unless it says. Raises ValueError."""
    if ago := re.fullmatch(r"(\d{1,5})([smhdw])", text):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 30m, 12h, 7d or 2027-01-02") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
