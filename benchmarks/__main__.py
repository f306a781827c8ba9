"""Prints Markdown tables. Arguments narrow the run to some of: pairs, features, limits."""

import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Case, milliseconds
from benchmarks.work import AGENT, ARGUMENTS, FIGURES, HUGE, IMAGES, SMALL, TEN_TIMES_HUGE
from tests.support import DIALECTS, certificates
from tests.support.provider import Provider
from tests.support.proxy import Proxy, free_port, provider_table, route_table


def start(provider, *arguments, bare=False, program="mitmdump"):
    tables = []
    for dialect in DIALECTS:
        for name, url in (("tls", provider.tls_url), ("http2", provider.http2_url)):
            tables += [provider_table(f"{dialect}-{name}", dialect, url), route_table(*[f"{dialect}-{name}"] * 2)]
        tables.append(route_table(f"{dialect}-json", f"{dialect}-tls", 'upstream = "json"'))
    trust = ("--set", f"ssl_verify_upstream_trusted_ca={certificates.provider_certificate()}")
    web = ("--no-web-open-browser", "--web-port", free_port())
    script = Path(__file__).with_name("bare.py") if bare else "addon"
    return Proxy(
        "".join(tables), *trust, *(web if program == "mitmweb" else ["-q"]), *arguments, script=script, program=program
    )


def table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else cell for cell in row)} |", flush=True)


def pairs(provider):
    with start(provider) as product, start(provider, bare=True) as bare:

        def row(name, proxy, case):
            return [
                name,
                *(milliseconds(proxy, provider, replace(case, provider=each), bare=proxy is bare) for each in DIALECTS),
            ]

        cases = [Case(work, stream=stream) for work in (SMALL, AGENT) for stream in (True, False)]
        for case in (*cases, Case(ARGUMENTS)):
            rows = [row(client, product, replace(case, client=client)) for client in DIALECTS]
            title = f"CPU ms per exchange: {case.work.name}, {'streamed' if case.stream else 'JSON'}"
            table(title, ["client \\ provider", *DIALECTS], [*rows, row("bare mitmdump", bare, case)])


def features(provider):
    def compared(name, case, product, bare):
        ours, theirs = milliseconds(product, provider, case), milliseconds(bare, provider, case, bare=True)
        return [name, case.work.name, ours, theirs, f"{ours / theirs:.2f}"]

    def rows():
        with start(provider) as product, start(provider, bare=True) as bare:
            for work in (SMALL, AGENT):
                yield compared("HTTP/1.1", Case(work), product, bare)
                yield compared("HTTP/2", Case(work, transport="http2"), product, bare)
                yield compared("WebSocket", Case(work, "responses", transport="websocket"), product, bare)
                yield compared("bounded JSON", Case(work, "responses", "responses", bounded=True), product, bare)
            for work in (HUGE, FIGURES, IMAGES):
                yield compared("HTTP/1.1", Case(work), product, bare)
            with start(provider, "--set", "projector_trace=true") as tracing:
                for work in (SMALL, AGENT, ARGUMENTS):
                    yield compared("trace on", Case(work), tracing, bare)
        with start(provider, program="mitmweb") as product, start(provider, bare=True, program="mitmweb") as bare:
            for work in (SMALL, AGENT):
                yield compared("mitmweb", Case(work), product, bare)

    table("CPU ms per streamed exchange", ["feature", "work", "llm-projector", "bare", "ratio"], rows())


def limits(provider):
    def figures(bare):
        began = time.monotonic()
        with start(provider, bare=bare) as proxy:
            started, idle = time.monotonic() - began, measure.megabytes(proxy, "VmRSS")
            found = [f"{started:.2f}", idle, measure.first_token_milliseconds(proxy, provider, bare=bare)]
            for work in (HUGE, TEN_TIMES_HUGE):
                found += [
                    milliseconds(proxy, provider, Case(work), bare=bare),
                    measure.megabytes(proxy, "VmHWM") - idle,
                ]
            return [*found, "" if bare else measure.longest_stall(proxy, provider)]

    names = [
        "start-up, s",
        "idle memory, MB",
        "first token, ms",
        "4 MB turn: CPU ms",
        "4 MB turn: added peak MB",
        "40 MB turn: CPU ms",
        "40 MB turn: added peak MB",
        "longest gap in a stream beside 4 MB turns, ms",
    ]
    table(
        "Start-up, latency and scale",
        ["", "llm-projector", "bare"],
        zip(names, figures(False), figures(True), strict=True),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pairs, features, limits)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"unknown part {', '.join(unknown)}; allowed: {', '.join(parts)}")
    with Provider() as scripted:
        for name in sys.argv[1:] or parts:
            parts[name](scripted)
