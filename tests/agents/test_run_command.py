"""`llm-projector run` needs only the provider's key: it gives the agent a proxy, a CA and a dummy key."""

import sys
from pathlib import Path

import pytest

from tests.agents.agents import AGENTS
from tests.agents.model import TASK
from tests.support import PROVIDER_KEY, certificates
from tests.support.proxy import ROOT


@pytest.mark.parametrize("name", AGENTS)
def test_the_agent_finishes_the_task_under_the_run_command(job_for, provider, name):
    job = job_for(name)
    del job.agent.env[job.agent.key_variable]
    job.agent.env |= {"DEEPSEEK_API_KEY": PROVIDER_KEY, "DETOUR_PORTS": f"{provider.port} {provider.tls_port}"}
    detour = [
        f"--set=scripts={ROOT / 'tests/support/detour.py'}",
        f"--set=ssl_verify_upstream_trusted_ca={certificates.provider_certificate()}",
    ]
    command = Path(sys.executable).with_name("llm-projector")
    job.agent.start(TASK, launcher=[command, "run", "--to", "deepseek/deepseek-v4-pro", *detour, "--"])
    job.assert_done()
    assert not job.model.vendor_calls
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {PROVIDER_KEY}"}
