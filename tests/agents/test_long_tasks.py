"""A task outlives a full context window, and a restart of the proxy."""

import pytest

from tests.support.answers import error_body
from tests.support.provider import HANG, Reply
from tests.support.proxy import eventually

OVERFLOW = "This model's maximum context length is 131072 tokens. However, you requested 140213 tokens."


@pytest.mark.parametrize(
    ("dialect", "glob", "options"),
    [
        ("chat", "*", []),
        ("messages", "gpt-*", []),
        ("gemini", "*", ["-m", "gpt-5.5"]),
        ("ollama", "gpt-*", ["-m", "gpt-5.5"]),
    ],
)
def test_codex_compacts_at_the_real_models_window(job_for, dialect, glob, options):
    """Left to itself, Codex would take the window for 272,000 tokens."""
    job = job_for("codex")
    job.agent.options += options
    job.model.input_tokens[2] = 39_000
    job.start(dialect, glob=glob, settings="context_window = 40000")
    job.assert_done(steps=[1, 2, "summary", 3, 4])


def test_claude_code_compacts_when_the_provider_reports_an_overflow(job_for):
    job = job_for("claude")
    job.model.interruptions[3] = Reply.json(error_body("chat", 400, OVERFLOW), status=400)
    job.start("chat")
    job.assert_done(steps=[1, 2, "summary", 3, 4])


@pytest.mark.parametrize(
    ("agent", "dialect"), [("codex", "messages"), ("claude", "gemini"), ("gemini", "responses"), ("gemini", "chat")]
)
def test_reasoning_survives_a_restart_in_mid_task(job_for, agent, dialect):
    job = job_for(agent)
    job.model.interruptions[3] = Reply(before=[HANG])
    job.start(dialect)
    eventually(lambda: not job.model.interruptions, lambda: f"step 3 never came:\n{job.agent.output}", patience=120)
    job.proxy.stop()
    job.proxy.start()
    job.assert_done()
