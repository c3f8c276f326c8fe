"""Times as users write them."""

import re
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str, ahead: bool = False) -> datetime:
    """A time ago or ahead, such as 7d, or ISO 8601, in UTC unless it says. Raises ValueError."""
    if span := re.fullmatch(r"(\d{1,5})([smhdw])", text):
        distance = timedelta(**{_UNITS[span[2]]: int(span[1])})
        return datetime.now(UTC) + (distance if ahead else -distance)
    try:
        return zoned(datetime.fromisoformat(text))
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 30m, 12h, 7d or 2027-01-02") from None


def zoned(time: datetime) -> datetime:
    """A time that names no zone is in UTC."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)
