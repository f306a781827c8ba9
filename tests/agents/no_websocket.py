"""A mitmproxy script that refuses WebSocket upgrades, which is what makes Codex use HTTP on its default URL."""

from mitmproxy import http


def request(flow):
    if flow.request.headers.get("upgrade", "").lower() == "websocket":
        flow.response = http.Response.make(426)
