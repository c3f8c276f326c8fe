"""Shares a prompt's tokens out among its blocks, of which fingerprints hold only the bytes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from prefixwatch.core.fingerprints.records import MEDIA_KINDS, Kind

_BYTES_PER_TOKEN = 4
# The API scales an image down, so its tokens do not grow with its base64.
_MOST_IMAGE_TOKENS = 1600
_LEAST_MEDIA_SHARE = 0.05


def has_media(kinds: bytes) -> bool:
    return any(kind in kinds for kind in MEDIA_KINDS)


class Scale(NamedTuple):
    """The factors by which one prompt's usual token counts come to what it was billed."""

    text: float
    media: float

    @classmethod
    def of(cls, kinds: bytes, sizes: Sequence[int], tokens: int) -> Self:
        """Tokens beyond the usual go to the text. A shortfall comes off the media, such as PDFs."""
        text, media = (sum(cls(*only).weigh(kinds, sizes)) for only in ((1, 0), (0, 1)))
        for_media = min(media, max(tokens - text, tokens * _LEAST_MEDIA_SHARE)) if text else tokens
        return cls((tokens - for_media) / (text or 1), for_media / (media or 1))

    def weigh(self, kinds: bytes, sizes: Sequence[int]) -> list[float]:
        """The tokens of each block."""
        return [
            self.media * _media_tokens(kind, size)
            if kind in MEDIA_KINDS
            else self.text * size / _BYTES_PER_TOKEN
            for kind, size in zip(kinds, sizes, strict=True)
        ]


def _media_tokens(kind: int, size: int) -> float:
    tokens = size / _BYTES_PER_TOKEN
    return tokens if kind == Kind.DOCUMENT else min(tokens, _MOST_IMAGE_TOKENS)
