"""Reads JSON that may be odd in any way. A value of the wrong type counts as absent."""

import json
import re
from typing import Any

import msgspec

from prefixwatch.collector.call import Body

Object = dict[str, Any]

UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)

_LABEL = re.compile(r"[\w.:/@-]{1,200}", re.ASCII)
_MAX_COUNT = 2**32 - 1


def _number(literal: str) -> float | int:
    """The API takes 1.0 for 1."""
    value = float(literal)
    return int(value) if value.is_integer() else value


decode = msgspec.json.Decoder(float_hook=_number).decode


def _integer(literal: str) -> int | str:
    return int(literal) if len(literal) < 1000 else literal


def repair(data: Body) -> bytes:
    """Rewrites what msgspec refuses and other encoders emit: NaN, lone surrogates, huge ints."""
    value = json.loads(str(data, "utf-8-sig", "replace"), parse_constant=str, parse_int=_integer)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def parse(data: Body) -> Any:
    """None if it is not JSON, or is nested beyond Python's recursion limit."""
    try:
        return decode(data)
    except UNREADABLE:
        try:
            return decode(repair(data))
        except UNREADABLE:
            return None


def parse_each(pieces: list[bytes]) -> list[Any]:
    try:
        return list(map(decode, pieces))
    except UNREADABLE:
        return list(map(parse, pieces))


def as_object(value: object) -> Object:
    return value if type(value) is dict else {}


def as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""


def as_count(value: object) -> int:
    if type(value) is str and value.isdecimal() and len(value) <= 10:
        value = int(value)  # as some log stores give numbers back
    return value if type(value) is int and 0 <= value <= _MAX_COUNT else 0


def as_label(value: object) -> str:
    """An id or an enum's value. Prose and placeholders such as `<REDACTED>` are neither."""
    return value if type(value) is str and _LABEL.fullmatch(value) else ""


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value
