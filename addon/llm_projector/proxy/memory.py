"""Tunes the process for long histories, and keeps its memory flat."""

import asyncio
import gc

from mitmproxy import http

from llm_projector import limits

_COLLECT_SECONDS = 5


async def look_after() -> None:
    # Parsing a history makes thousands of objects, and each collection would walk all of mitmproxy's own as well.
    gc.freeze()
    gc.set_threshold(20_000)
    # This check of field types, which `python -O` also drops, leaves a cycle that holds every caller's locals.
    http.MessageData.__post_init__ = lambda _: None  # type: ignore[method-assign]
    # Once glibc has freed a block of some size, it reuses smaller ones instead of faulting in new pages for each.
    bytes(24 * limits.MIB)
    # A closed connection is a cycle of few objects but large TLS buffers, so counting objects would free it too late.
    while True:
        await asyncio.sleep(_COLLECT_SECONDS)
        gc.collect()
