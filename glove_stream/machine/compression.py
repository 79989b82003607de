"""Zstandard, wherever this Python keeps it."""

import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_KEPT = threading.local()

__all__ = ["ZSTD_MAGIC", "ZstdError", "compress", "decompress", "zstd"]

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZstdError = zstd.ZstdError


def compress(data: bytes) -> bytes:
    if not hasattr(_KEPT, "compressor"):  # making one costs more than a tiny text does
        _KEPT.compressor = zstd.ZstdCompressor(level=1)
    return _KEPT.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def decompress(packed: bytes | memoryview) -> bytes:
    return zstd.decompress(packed)
