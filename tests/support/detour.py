"""A mitmproxy script that stands in for the network: every vendor's address leads to the scripted provider.

Built-in profiles are thus tested on their real URLs, and a request that goes astray cannot leave the machine.
"""

import asyncio
import os

LOOPBACK = "127.0.0.1"
OLLAMA_PORT = 11434
PLAIN_PORT, TLS_PORT = map(int, os.environ["DETOUR_PORTS"].split())

open_connection = asyncio.open_connection


async def open_detour(host, port, **options):
    if host != LOOPBACK or port == OLLAMA_PORT:
        host, port = LOOPBACK, TLS_PORT if port == 443 else PLAIN_PORT
    return await open_connection(host, port, **options)


asyncio.open_connection = open_detour
