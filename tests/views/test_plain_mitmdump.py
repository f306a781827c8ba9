"""Whether anything is kept depends on what watches. A second script would count, so these proxies load none."""

import pytest

from tests.support.answers import Answer
from tests.support.proxy import Proxy
from tests.support.raw import RawClient


@pytest.mark.parametrize(("detail", "watched"), [(2, False), (4, True)])
def test_bodies_and_provider_legs_are_kept_only_when_they_are_shown(web_config, provider, detail, watched):
    provider.script(Answer("Bring a coat."))
    with Proxy(web_config, "--flow-detail", detail) as proxy, RawClient(proxy) as client:
        body = {"model": "messages-model", "stream": True, "messages": [{"role": "user", "content": "Cold?"}]}
        assert "coat" in client.http.post(f"{provider.url}/v1/chat/completions", json=body).text
        proxy.log.wait_for("<< 200", count=1 + watched)

        assert bool(proxy.log.lines("POST .*/v1/messages")) == watched
        assert bool(proxy.log.lines("content missing")) != watched
        if watched:
            proxy.log.wait_for("│ Bring a coat", count=2)
