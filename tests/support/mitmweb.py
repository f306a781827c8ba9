"""A real mitmweb with the addon, and the HTTP API that its page uses."""

import contextlib
import json
from http.cookies import SimpleCookie

import httpx
from websockets.sync.client import connect

from tests.support import PATIENCE
from tests.support.proxy import Proxy, eventually, free_port

TOKEN = "web-token"
AUTHORIZATION = {"authorization": f"Bearer {TOKEN}"}


class Mitmweb(Proxy):
    """Use as a context manager. A flow is the JSON that mitmweb gives its page."""

    def __init__(self, config="", *arguments, **options):
        self.web_port = free_port()
        self.page_url = f"http://127.0.0.1:{self.web_port}/?token={TOKEN}"
        web = ["--no-web-open-browser", "--web-port", self.web_port, "--set", f"web_password={TOKEN}"]
        super().__init__(config, *web, *arguments, program="mitmweb", **options)

    def start(self):
        super().start()
        self._api = httpx.Client(base_url=f"http://127.0.0.1:{self.web_port}", timeout=PATIENCE, trust_env=False)
        eventually(self._log_in, lambda: f"mitmweb serves no page:\n{self.log.text}")

    def _log_in(self):
        """As for the page, the XSRF cookie comes with the handshake of the socket for updates."""
        with contextlib.suppress(ConnectionError), self._updates() as updates:
            cookies = SimpleCookie("; ".join(updates.response.headers.get_all("set-cookie")))
            token = cookies["_mitmproxy_xsrf"].value
            self._api.headers.update(AUTHORIZATION | {"x-xsrftoken": token})
            self._api.cookies.set("_mitmproxy_xsrf", token)
            return True
        return False

    def _updates(self):
        return connect(f"ws://127.0.0.1:{self.web_port}/updates", additional_headers=AUTHORIZATION, proxy=None)

    def get(self, path):
        return self._api.get(path).raise_for_status()

    def post(self, path, **options):
        return self._api.post(path, **options).raise_for_status()

    def flows(self, count):
        """All flows, once there are `count` of them and each is over."""

        def settled():
            flows = self.get("/flows").json()
            return len(flows) == count and all(map(_is_over, flows)) and flows

        return eventually(settled, lambda: f"not {count} finished flows: {self.get('/flows').text}\n{self.log.text}")

    def view(self, flow, message):
        """What the page shows for a request, a response or `messages`, with the view left on automatic."""
        return self.get(f"/flows/{flow['id']}/{message}/content/auto.json").json()

    def text(self, flow, message):
        view = self.view(flow, message)
        assert view["view_name"] == "Conversation", view
        return view["text"]

    def body(self, flow, message):
        return self.get(f"/flows/{flow['id']}/{message}/content.data").content

    def matching(self, expression):
        """The ids of the flows that stay when `expression` is typed into the search box."""
        with self._updates() as updates:
            updates.send(json.dumps({"type": "flows/updateFilter", "payload": {"name": "search", "expr": expression}}))
            while (update := json.loads(updates.recv(PATIENCE)))["type"] != "flows/filterUpdate":
                pass
        return update["payload"]["matching_flow_ids"]


def _is_over(flow):
    if "websocket" in flow:
        return flow["websocket"]["timestamp_end"]
    return "error" in flow or (flow.get("response", {}).get("contentLength") is not None and flow["comment"])
