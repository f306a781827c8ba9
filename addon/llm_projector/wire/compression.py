"""Incremental decompression, in pieces small enough for the caller to stop a bomb."""

import sys
import zlib
from collections.abc import Callable, Iterator

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE = 256 * 1024

type Inflate = Callable[[bytes], Iterator[bytes]]


class BadEncoding(ValueError):
    pass


def inflater(content_encoding: str) -> Inflate | None:
    """None if the body is not compressed."""
    name = content_encoding.strip().lower()
    if name in ("", "identity"):
        return None
    if name not in _CODECS:
        raise BadEncoding(f"content-encoding {name!r} is not one of {', '.join(_CODECS)}")
    inflate = _CODECS[name]()

    def checked(data: bytes) -> Iterator[bytes]:
        try:
            yield from inflate(data)
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise BadEncoding(f"the body is not valid {name}: {error}") from None

    return checked


def _zlib() -> Inflate:
    either_header = zlib.MAX_WBITS | 32
    stream = zlib.decompressobj(either_header)

    def inflate(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        piece = b""
        while data or len(piece) == _PIECE:
            if stream.eof:
                stream = zlib.decompressobj(either_header)
            yield (piece := stream.decompress(data, _PIECE))
            data = stream.unused_data if stream.eof else stream.unconsumed_tail

    return inflate


def _brotli() -> Inflate:
    stream = brotli.Decompressor()

    def inflate(data: bytes) -> Iterator[bytes]:
        while (piece := stream.process(data, output_buffer_limit=_PIECE)) or not stream.can_accept_more_data():
            yield piece
            data = b""

    return inflate


def _zstd() -> Inflate:
    stream = zstd.ZstdDecompressor()

    def inflate(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        while data or not (stream.needs_input or stream.eof):
            if stream.eof:
                stream = zstd.ZstdDecompressor()
            yield stream.decompress(data, _PIECE)
            data = stream.unused_data if stream.eof else b""

    return inflate


_CODECS: dict[str, Callable[[], Inflate]] = {"gzip": _zlib, "deflate": _zlib, "br": _brotli, "zstd": _zstd}
