"""These tests use a proxy with no second script, as users run it. Its `*` route keeps every request on loopback."""

import socket

import pytest

from tests.faults.rig import KEYS, configuration
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def refusing_port():
    """A port that is ours, and on which nothing listens unless a test starts to."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(scope="session")
def plain_proxy(running_provider, refusing_port):
    with Proxy(configuration(running_provider, refusing_port), env=KEYS) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def plain_sdks(plain_proxy):
    from tests.support.clients import Sdks

    with Sdks(plain_proxy) as sdks:
        yield sdks


@pytest.fixture
def log(plain_proxy):
    log = plain_proxy.log.from_now()
    yield log
    assert not log.lines("Traceback|has a bug"), log.text


@pytest.fixture
def proxy(plain_proxy, provider, log):
    return plain_proxy


@pytest.fixture
def sdks(plain_sdks, proxy):
    return plain_sdks
