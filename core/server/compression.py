"""Decompression that stops at a limit, for OTLP bodies and Kafka's batches alike."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable
from typing import Any

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS: dict[str, Callable[[io.BytesIO], Any]] = {
    "gzip": gzip.open,
    "zstd": zstd.open,
    "lz4": lz4.frame.open,
}
CORRUPT = (OSError, EOFError, zlib.error, zstd.ZstdError, RuntimeError)
"""What `decompress` raises for data that is damaged or cut short. RuntimeError is lz4's."""


def decompress(codec: str, data: bytes | bytearray, limit: int) -> bytes:
    """No more than the first `limit` bytes."""
    with CODECS[codec](io.BytesIO(data)) as stream:
        plain: bytes = stream.read(limit)
    return plain
