"""Who may spend our keys, where they go, and what is kept."""

import contextlib
import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection

import httpx
import pytest

from tests.faults.rig import ASKERS, HELLO, exchanged
from tests.support import CLIENT_KEY, PATIENCE, PROVIDER_KEY
from tests.support.provider import Provider, Reply
from tests.support.proxy import Proxy, dialect_config, route_table
from tests.support.raw import PROMPT, request_body

HOME, NEIGHBOUR = "192.168.77.1", "192.168.77.2"


class Host(ThreadPoolExecutor):
    """A thread in a new network namespace, which the sockets and processes that it makes share."""

    def __init__(self):
        super().__init__(1)

    def run(self, function, *arguments):
        return self.submit(function, *arguments).result()

    def ip(self, command):
        self.run(subprocess.check_call, ["ip", *command.split()])


@pytest.fixture
def lan():
    """Two new namespaces joined by a veth pair. Neither can reach this machine's own network."""
    if not (hasattr(os, "unshare") and shutil.which("ip")):
        pytest.skip("needs Linux and iproute2")
    with Host() as home, Host() as neighbour:
        try:
            for host in (home, neighbour):
                host.run(os.unshare, os.CLONE_NEWNET)
            home.ip(f"link add lan type veth peer name lan netns {neighbour.run(threading.get_native_id)}")
        except (PermissionError, subprocess.CalledProcessError):
            pytest.skip("not permitted to make network namespaces")
        for host, address in ((home, HOME), (neighbour, NEIGHBOUR)):
            for command in ("link set lo up", f"address add {address}/24 dev lan", "link set lan up"):
                host.ip(command)
        yield home, neighbour


@contextlib.contextmanager
def serving(host, *arguments):
    with contextlib.ExitStack() as stack:
        provider = host.run(stack.enter_context, Provider())
        provider.always(HELLO)
        config = dialect_config(provider.url) + route_table("*", "scripted-chat")
        yield host.run(stack.enter_context, Proxy(config, "--listen-host", "0.0.0.0", *arguments)), provider


def statuses(host, proxy, address):
    proxy.url = f"http://{address}:{proxy.port}"
    return {host.run(exchanged, proxy, asker, "chat-model")[0] for asker in ASKERS}


def test_a_neighbour_on_the_lan_cannot_spend_our_keys(lan):
    home, neighbour = lan
    with serving(home) as (proxy, provider):
        assert statuses(neighbour, proxy, HOME) == {403}
        assert not provider.requests
        assert statuses(home, proxy, "127.0.0.1") == {200}


def test_a_neighbour_cannot_pass_for_loopback_by_way_of_the_proxy_itself(lan):
    def ask(proxy):
        tls = proxy.tls()
        tls.check_hostname = False
        with contextlib.closing(HTTPSConnection(HOME, proxy.port, context=tls, timeout=PATIENCE)) as tunnel:
            tunnel.set_tunnel("127.0.0.2", proxy.port)
            body = json.dumps(request_body("chat", "chat-model", False))
            tunnel.request("POST", "http://api.openai.com/v1/chat/completions", body)
            return tunnel.getresponse().status

    home, neighbour = lan
    with serving(home) as (proxy, provider):
        with pytest.raises(OSError, match=r"EOF|reset"):
            neighbour.run(ask, proxy)
        assert not provider.requests


def test_a_neighbour_that_passes_proxyauth_can(lan):
    home, neighbour = lan
    with serving(home, "--proxyauth", "team:open-sesame") as (proxy, provider):
        for address in (HOME, f"team:wrong@{HOME}"):
            with pytest.raises(httpx.ProxyError, match="407"):
                statuses(neighbour, proxy, address)
        assert not provider.requests
        assert statuses(neighbour, proxy, f"team:open-sesame@{HOME}") == {200}
        assert not [request for request in provider.requests if "proxy-authorization" in request.headers]


@pytest.mark.parametrize("origin", ["https://example.com", "http://localhost:3000", "null"])
def test_a_web_page_cannot_spend_our_keys_over_a_websocket(client, provider, origin):
    with client.websocket(headers={"origin": origin}) as socket:
        assert socket.turn("chat-model")[-1]["status"] == 403
    assert not provider.requests


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_neither_we_nor_the_client_follow_a_redirect(client, provider, status):
    provider.always(Reply(status=status, headers={"location": f"{provider.url}/elsewhere"}))
    response = client.post("chat", "chat-model", stream=True)
    assert (response.status_code, len(provider.requests)) == (502, 1)
    assert "location" not in response.headers


def test_nothing_that_was_said_is_written_down(proxy, provider):
    provider.script(HELLO, Reply.json({"error": {"message": f"I will not answer {PROMPT}"}}, status=400))
    provider.always(HELLO)
    log = proxy.log.from_now()
    for asker in ASKERS:
        exchanged(proxy, asker, "chat-model")
    log.wait_for("chat-model ->", count=len(ASKERS))
    written = b"".join(path.read_bytes() for path in proxy.folder.rglob("*") if path.is_file())  # its home and its log
    assert [text for text in (PROMPT, "Hello there", CLIENT_KEY, PROVIDER_KEY) if text.encode() in written] == []
