"""Checks each link from hook to alert. Start at checks.py, which runs the others in order."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    link: str
    verdict: Literal["ok", "warn", "fail", "skip"]
    found: str
    fix: str = ""
