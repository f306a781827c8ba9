"""Each test has its own agent, workspace and proxy. The proxy finds the scripted model at every vendor's address."""

import contextlib

import pytest

from tests.agents.agents import AGENTS, PROGRAMS
from tests.agents.job import Job


@pytest.fixture
def job_for(provider, tmp_path):
    if not all((PROGRAMS / name).exists() for name in AGENTS):
        pytest.fail("The agents are not installed. `make test-agents` installs them.")
    with contextlib.ExitStack() as stack:
        yield lambda name: Job(stack.enter_context(AGENTS[name](tmp_path)), provider, stack)
