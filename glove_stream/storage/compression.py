"""Zstandard, wherever this Python keeps it."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Kept, since making one costs more than a tiny text does. It locks itself.
_COMPRESSOR = zstd.ZstdCompressor(level=1)

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZstdError = zstd.ZstdError


def compress(data: bytes) -> bytes:
    return _COMPRESSOR.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def decompress(packed: bytes | memoryview) -> bytes:
    return zstd.decompress(packed)
