import pytest

from tests.support.mitmweb import Mitmweb
from tests.support.proxy import dialect_config
from tests.support.raw import RawClient


@pytest.fixture(scope="session")
def web_config(running_provider):
    fallback = '[[routes]]\nmodel = "either-*"\nto = ["scripted-chat", "scripted-messages"]\n'
    return dialect_config(running_provider.url) + fallback


@pytest.fixture(scope="session")
def running_web(running_provider, web_config):
    with Mitmweb(web_config, provider=running_provider) as web:
        yield web


@pytest.fixture
def web(running_web, provider):
    running_web.post("/clear")
    log = running_web.log.from_now()
    yield running_web
    assert "Traceback" not in log.text, log.text


@pytest.fixture
def client(web):
    with RawClient(web) as client:
        yield client
