"""Tunes the process for long histories, and keeps its memory flat."""

import asyncio
import ctypes
import gc
import sys

from mitmproxy import http

from llm_projector import limits

_COLLECT_SECONDS = 5
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# orjson reserves twelve times what it parses. Before 2.35, glibc takes only the second size.
_LARGEST_REUSED_BLOCKS = 64 * limits.MIB, 32 * limits.MIB
_MOST_KEPT_FREE = 96 * limits.MIB


async def look_after() -> None:
    # Parsing a history makes thousands of objects, and each collection would walk all of mitmproxy's own as well.
    gc.freeze()
    gc.set_threshold(20_000)
    # This check of field types, which `python -O` also drops, leaves a cycle that holds every caller's locals.
    http.MessageData.__post_init__ = lambda _: None  # type: ignore[method-assign]
    _reuse_large_blocks()
    # A closed connection is a cycle of few objects but large TLS buffers, so counting objects would free it too late.
    while True:
        await asyncio.sleep(_COLLECT_SECONDS)
        gc.collect()


def _reuse_large_blocks() -> None:
    """glibc would get each one fresh from the kernel, at the price of a fault for every page."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt and any(mallopt(_M_MMAP_THRESHOLD, size) for size in _LARGEST_REUSED_BLOCKS):
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_FREE)
