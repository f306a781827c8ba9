"""Each vendor's SDK holds a streamed conversation with a real model, in each dialect that its server speaks."""

import pytest

from tests.live import servers
from tests.support import DIALECTS
from tests.support.clients import Sdks
from tests.support.proxy import Proxy

PAIRS = [(server, dialect) for server, spoken in servers.SPOKEN.items() for dialect in spoken]


@pytest.fixture(scope="module")
def live(request):
    with (
        servers.SERVERS[request.param]() as url,
        Proxy(servers.config(request.param, url)) as proxy,
        Sdks(proxy) as sdks,
    ):
        yield proxy, sdks


@pytest.mark.parametrize("client", DIALECTS)
@pytest.mark.parametrize(("live", "spoken"), PAIRS, indirect=["live"], scope="module")
def test_a_streamed_conversation_of_two_turns(live, spoken, client):
    proxy, sdks = live
    log = proxy.log.from_now()
    conversation = sdks.conversation(client, f"via-{spoken}", stream=True, tools=())

    first = conversation.say("What is the capital of France?")
    second = conversation.say("What is the capital of Italy?")

    assert "Paris" in first.text
    assert "Rome" in second.text
    assert {first.finish, second.finish} <= {"stop", "length"}
    assert second.usage[0] > first.usage[0] + first.usage[1] > first.usage[0] > 0  # the first turn was in the prompt
    log.wait_for(f"{client}>{spoken} stream>stream", count=2)
    assert "Traceback" not in log.text
