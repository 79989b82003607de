"""Zstandard with a checksum, so that damage to a stored value is noticed."""

import sys

from glove_stream.errors import GloveStreamError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPTIONS = {
    zstd.CompressionParameter.compression_level.value: 1,
    zstd.CompressionParameter.checksum_flag.value: 1,
}


def compress(data: bytes) -> bytes:
    return zstd.compress(data, options=_OPTIONS)


def decompress(packed: bytes | memoryview) -> bytes:
    try:
        return zstd.decompress(packed)
    except zstd.ZstdError as error:
        raise GloveStreamError(f"the store is damaged ({error}); restore a backup") from error
