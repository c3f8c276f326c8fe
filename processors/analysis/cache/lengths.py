"""How many tokens each prefix has. Usage gives some exactly, and the rest lie between those."""

from collections.abc import Sequence

from prefixwatch.processors.analysis.cache.sent import Sent

# Every prompt ends with a few tokens that open the reply and are never cached.
_CLOSING_TOKENS = 3
_ROUGHLY = 0.3
"""How far a count that was worked out from bytes may be from the true one."""


class Lengths:
    def __init__(self, requests: Sequence[Sent]) -> None:
        self._known: dict[int, float] = {}
        for sent in requests:
            if sent.marks and sent.used.cached:
                self._known.setdefault(sent.keys[max(sent.marks)], sent.used.cached)
        for sent in requests:
            self._known.setdefault(sent.keys[-1], max(sent.prompt - _CLOSING_TOKENS, 0))
        for sent in requests:
            if sent.last_reply < 0 and 0 < sent.used.cache_read < sent.used.cached:
                self._learn_from_read(sent)
        for sent in requests:
            if sent.marks and not sent.used.cached:
                self._learn_from_nothing_cached(sent)

    def at(self, sent: Sent, at: int) -> float:
        """The tokens up to and including the block at this position."""
        key = sent.keys[at]
        if key not in self._known:
            self._known[key] = self._estimate(sent, at)
        return min(self._known[key], sent.prompt)

    def fits_usage(self, sent: Sent) -> bool:
        """False where something downstream has added, moved or removed breakpoints."""
        expected = self.at(sent, max(sent.marks)) if sent.marks else 0
        if not sent.used.cached:
            return not expected or expected < sent.minimum
        return abs(expected - sent.used.cached) <= 0.05 * sent.used.cached

    def _estimate(self, sent: Sent, at: int) -> float:
        known, keys, weights = self._known, sent.keys, sent.weights
        before = next((i for i in range(at - 1, -1, -1) if keys[i] in known), None)
        after = next(i for i in range(at + 1, len(keys)) if keys[i] in known)
        low, start = (0.0, 0.0) if before is None else (known[keys[before]], weights[before])
        share = (weights[at] - start) / (weights[after] - start or 1)
        return low + share * max(known[keys[after]] - low, 0)

    def _learn_from_read(self, sent: Sent) -> None:
        """A first turn that read up to one of its breakpoints shows how far that is."""
        read = sent.used.cache_read
        if read in map(self._known.get, sent.keys):
            return
        unknown = [at for at in sent.marks if sent.keys[at] not in self._known]
        errors = {at: abs(self._estimate(sent, at) - read) for at in unknown}
        if errors and errors[nearest := min(errors, key=errors.__getitem__)] < _ROUGHLY * read:
            self._known[sent.keys[nearest]] = read

    def _learn_from_nothing_cached(self, sent: Sent) -> None:
        """A prefix that seems just long enough to cache, and was not cached, is just too short."""
        at = max(sent.marks)
        if sent.minimum <= self.at(sent, at) < sent.minimum * (1 + _ROUGHLY):
            self._known[sent.keys[at]] = sent.minimum - 1
