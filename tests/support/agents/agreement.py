"""Sets the analysis's findings beside the expected ones."""

from collections import defaultdict
from typing import NamedTuple

from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.routine import is_routine
from tests.support.agents.expectation import PREFIX
from tests.support.spans import exchanges_of


class Disagreement(NamedTuple):
    conversation: int
    request: int
    about: str
    expected: object
    found: object


def exchange_of(sent):
    [exchange] = exchanges_of([sent.capture], service=sent.service, version=sent.version)
    return exchange


def disagreements(traffic):
    exchanges = [exchange_of(sent) for sent in traffic]
    pool = MemoryPool(exchanges)
    results = analyse([exchange for exchange in exchanges if not is_routine(exchange, pool)], pool)
    by_key = {findings.exchange.key: findings for findings in results}
    incidents, blocks, counts = {}, {}, defaultdict(int)
    for sent, exchange in zip(traffic, exchanges, strict=True):
        findings = by_key.get(exchange.key)
        mismatches = {m.reason: m for m in findings.mismatches} if findings else {}
        warnings = {warning.kind for warning in findings.warnings} if findings else set()
        checks = [
            ("reasons", set(sent.mismatches), set(mismatches)),
            ("warnings", sent.warnings, warnings - (sent.tolerated - sent.warnings)),
        ]
        for reason in sent.mismatches.keys() & mismatches.keys():
            expected, found = sent.mismatches[reason], mismatches[reason]
            block = (reason, expected.signature)
            checks += _compare(reason, expected, found)
            checks += [
                ("incident", incidents.setdefault(block, found.incident), found.incident),
                ("incident's block", blocks.setdefault(found.incident, block), block),
            ]
        for name, expected, found in checks:
            if expected != found:
                yield Disagreement(
                    sent.conversation, counts[sent.conversation], name, expected, found
                )
        counts[sent.conversation] += 1


def _compare(reason, expected, found):
    names = ["outcome", "block_path", "blocks"]
    checks = [(name, getattr(expected, name), getattr(found, name)) for name in names]
    for name in ("cause", "producer_version"):
        checks.append(_one_of(name, getattr(expected, name), getattr(found, name)))
    if reason != PREFIX:
        return checks
    return [
        *checks,
        _one_of("first_changed", expected.first_changed, _indexed(found.first_changed)),
        ("missing changes", set(), expected.changes - set(map(_indexed, found.changes))),
        ("unplanted causes", set(), {edit.cause for edit in found.edits} - expected.causes),
    ]


def _one_of(name, choices, found):
    return name, found if choices and found in choices.split(" or ") else choices, found


def _indexed(path):
    """A `system` that was sent as a string has no index."""
    return "system.0" if path == "system" else path
