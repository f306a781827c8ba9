"""One scripted provider and one proxy serve all the tests of a worker; the model's name picks a route."""

import pytest

from tests.support import PROVIDER_KEY
from tests.support.provider import Provider
from tests.support.proxy import Proxy, dialect_config, provider_table, route_table
from tests.support.raw import RawClient

# The model `DIALECT-NAME` goes to that dialect's provider with these settings; any other `DIALECT-*` with none.
VARIANTS = {
    "json": 'upstream = "json"',
    "stream": 'upstream = "stream"',
    "json-keepalive": 'upstream = "json"\nkeepalive = 0.05',
    "json-first-byte": 'upstream = "json"\nfirst_byte_timeout = 0.3',
    "json-idle": 'upstream = "json"\nidle_timeout = 0.3',
    "json-ids": 'upstream = "json"\nrepair_item_ids = true',
    "keepalive": "keepalive = 0.05",
    "idle": "idle_timeout = 0.3",
    "terminal": "terminal_repair = true",
    "terminal-idle": "terminal_repair = true\nidle_timeout = 6",
    "ids": "repair_item_ids = true",
    "ids-prefix": 'repair_item_ids = ["prefix"]',
    "ids-restore": 'repair_item_ids = ["restore"]',
    "ids-placeholder": 'placeholder_item_ids = { message = ["msg_tmp"], reasoning = ["rs_tmp"] }',
    "fallback": "reasoning_fallback = true",
    "no-fallback": "reasoning_fallback = false",
}


def shared_config(provider):
    return "".join(
        [
            dialect_config(provider.url, VARIANTS),
            provider_table("tls", "chat", provider.tls_url),
            provider_table("http2", "chat", provider.http2_url),
            provider_table("keyless", "chat", provider.url, ""),
            provider_table("unset", "chat", provider.url, 'api_key_env = "UNSET_KEY"'),
            *(route_table(f"{name}-*", name) for name in ("tls", "http2", "keyless", "unset")),
            route_table("deepseek-*", "deepseek"),
            route_table("to-deepseek-live", "deepseek/deepseek-v4-flash", 'upstream = "stream"'),
            route_table("to-deepseek-flash", "deepseek/deepseek-v4-flash"),
            route_table("to-gemini-3", "gemini/gemini-3-pro-preview"),
        ]
    )


@pytest.fixture(scope="session")
def running_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def running_proxy(running_provider):
    keys = {"DEEPSEEK_API_KEY": PROVIDER_KEY, "GEMINI_API_KEY": PROVIDER_KEY}
    with Proxy(shared_config(running_provider), provider=running_provider, env=keys) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def running_sdks(running_proxy):
    from tests.support.clients import Sdks  # takes seconds, which most tests need not pay

    with Sdks(running_proxy) as sdks:
        yield sdks


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def log(running_proxy):
    """What the shared proxy prints during this test. A traceback there fails the test."""
    log = running_proxy.log.from_now()
    yield log
    assert "Traceback" not in log.text, log.text


@pytest.fixture
def proxy(running_proxy, provider, log):
    return running_proxy


@pytest.fixture
def sdks(running_sdks, proxy):
    return running_sdks


@pytest.fixture
def client(proxy):
    with RawClient(proxy) as client:
        yield client
