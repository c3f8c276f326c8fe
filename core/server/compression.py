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

_READERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "gzip": gzip.open,
    "zstd": zstd.open,
    "lz4": lz4.frame.open,
}
CODECS = (*_READERS, "deflate")
CORRUPT = (OSError, EOFError, zlib.error, zstd.ZstdError, RuntimeError)
"""What `decompress` raises for data that is damaged or cut short. RuntimeError is lz4's."""


def decompress(codec: str, data: bytes | bytearray, limit: int) -> bytes:
    """No more than the first `limit` bytes."""
    if codec == "deflate":
        inflater = zlib.decompressobj()
        start = inflater.decompress(data, limit)
        if len(start) < limit and (not inflater.eof or inflater.unused_data):
            raise EOFError("the data and its stream do not end together")
        return start
    with _READERS[codec](io.BytesIO(data)) as stream:
        plain: bytes = stream.read(limit)
    return plain
