"""Soaks a plain mitmdump in concurrent exchanges, a tenth of them faulty or aborted. Exits with 1 if it suffers."""

import argparse
import asyncio
import sys
import time

import psutil

from tests.soak.load import LINKS, Clients, reply_to
from tests.support import DIALECTS, certificates
from tests.support.provider import Provider
from tests.support.proxy import Proxy, provider_table, route_table

MOST_GROWTH = 1.15  # of the peak memory in the last quarter over that in the second
SETTLE_SECONDS = 5


def configuration(provider):
    tables = []
    for dialect in DIALECTS:
        for link, url in zip(LINKS, (provider.url, provider.tls_url, provider.http2_url), strict=True):
            name = f"{dialect}-{link}"
            tables += [provider_table(name, dialect, url), route_table(f"{name}-stalling*", name, "idle_timeout = 1")]
            tables.append(route_table(f"{name}-*", name))
    return "".join([*tables, route_table("*", "chat-plain")])


async def soak(proxy, provider, exchanges, streams):
    process = psutil.Process(proxy.process.pid)
    peaks = [0.0] * 4

    def numbers():
        for number in range(exchanges):
            if number % 50 == 0:
                quarter = 4 * number // exchanges
                peaks[quarter] = max(peaks[quarter], process.memory_info().rss / 2**20)
                provider.requests.clear()
            yield number

    await asyncio.sleep(1)  # for the connection that saw the proxy start to close
    files_before, started = process.num_fds(), time.monotonic()
    async with Clients(proxy, streams) as clients:
        await clients.run(numbers())
    seconds = time.monotonic() - started
    await asyncio.sleep(SETTLE_SECONDS)
    files_after, tracebacks = process.num_fds(), proxy.log.lines("Traceback|has a bug|has crashed")

    print(
        f"{exchanges} exchanges, {streams} at a time, in {seconds:.0f} s ({sum(process.cpu_times()[:2]):.0f} s of CPU)"
    )
    print(f"outcomes: {dict(clients.outcomes)}")
    print(f"unplanned outcomes: {len(clients.problems)}", *clients.problems[:20], sep="\n  ")
    print(f"tracebacks: {len(tracebacks)}", *tracebacks[:20], sep="\n  ")
    print(f"open files: {files_before} before, {files_after} after")
    print("peak memory by quarter:", ", ".join(f"{peak:.0f} MiB" for peak in peaks))
    if tracebacks:
        print(proxy.log.text.partition(tracebacks[0])[2][:3000])
    return not (clients.problems or tracebacks or files_after > files_before or peaks[3] > MOST_GROWTH * peaks[1])


parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--exchanges", type=int, default=20_000)
parser.add_argument("--streams", type=int, default=200)
arguments = parser.parse_args()
trust = f"ssl_verify_upstream_trusted_ca={certificates.provider_certificate()}"
with Provider() as provider, Proxy(configuration(provider), "--set", trust) as proxy:
    provider.always(reply_to)
    sys.exit(not asyncio.run(soak(proxy, provider, arguments.exchanges, arguments.streams)))
