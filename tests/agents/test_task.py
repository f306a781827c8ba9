"""Each agent runs a command and edits a file on each dialect's provider."""

from pathlib import Path

import pytest

from tests.support import DIALECTS
from tests.support.proxy import route_table

NO_WEBSOCKET = ("-s", Path(__file__).with_name("no_websocket.py"))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_the_agent_finishes_the_task(job_for, provider, agent, dialect):
    job = job_for(agent)
    job.start(dialect)
    job.assert_done()
    assert not job.model.vendor_calls
    assert {request.dialect for request in provider.requests} == {dialect}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("transport", ["websocket", "http"])
@pytest.mark.parametrize("shape", ["classic", "code_mode"])
def test_codex_finishes_the_task(job_for, shape, transport, dialect):
    job = job_for("codex")
    if shape == "code_mode":
        job.agent.use_code_mode()
    job.start(dialect, *NO_WEBSOCKET * (transport == "http"))
    job.assert_done()
    assert not job.model.vendor_calls
    assert ("exec" if shape == "code_mode" else "apply_patch") in job.model.tool_names
    assert len(job.proxy.log.wait_for(f"responses>{dialect} {'stream' if transport == 'http' else transport}>", 4)) == 4


@pytest.mark.parametrize(("model", "mode"), [("deepseek-v4-pro", "stream"), ("deepseek-v4-flash", "json")])
@pytest.mark.parametrize("shape", ["classic", "code_mode"])
def test_codex_works_on_deepseeks_own_responses_endpoint(job_for, shape, model, mode):
    job = job_for("codex")
    if shape == "code_mode":
        job.agent.use_code_mode()
    job.start_with(route_table("*", f"deepseek/{model}"))
    job.assert_done()
    assert job.proxy.log.lines(f"responses>responses websocket>{mode}")


@pytest.mark.parametrize(("agent", "glob"), [("codex", "gpt-*"), ("claude", "claude-*"), ("gemini", "gemini-*")])
def test_a_dummy_key_is_enough_when_only_the_agents_own_models_are_routed(job_for, agent, glob):
    """The agent's vendor answers 401 to whatever passes through."""
    job = job_for(agent)
    job.start("chat", glob=glob)
    job.assert_done()


@pytest.mark.parametrize(("agent", "host"), [("codex", "chatgpt.com"), ("gemini", "cloudcode-pa.googleapis.com")])
def test_an_agent_that_is_logged_in_works_without_its_vendor(job_for, agent, host):
    job = job_for(agent)
    job.agent.log_in()
    job.start("chat")
    job.assert_done()
    assert not job.model.vendor_calls
    assert job.proxy.log.lines(host)


def test_the_scripted_provider_refuses_a_history_that_lost_its_reasoning(job_for):
    job = job_for("codex")
    job.start("chat", settings='replay_reasoning = "never"')
    assert job.agent.wait() == 1
    assert "reasoning_content must be passed back" in job.agent.output
    assert not job.model.file_is_edited
