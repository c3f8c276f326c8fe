"""Checks each link from hook to alert. Each module checks one stretch, and yields `Check`s."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    link: str
    verdict: Literal["ok", "warn", "fail", "skip"]
    found: str
    fix: str = ""
