"""A proxy that routes one short model name to each built-in profile."""

import pytest

from tests.pitfalls.wire import Wire
from tests.support import PROVIDER_KEY
from tests.support.proxy import Proxy, dialect_config, route_table
from tests.support.raw import RawClient

MODELS = {
    "gpt": "openai/gpt-5.5",
    "o3": "openai/o3",
    "opus": "anthropic/claude-opus-5-6",
    "haiku": "anthropic/claude-haiku-4-5",
    "gemini3": "gemini/gemini-3-pro-preview",
    "flash25": "gemini/gemini-2.5-flash",
    "pro25": "gemini/gemini-2.5-pro",
    "local": "ollama/qwen3",
    "deepseek": "deepseek/deepseek-v4-pro",
    "groq": "groq/llama-3.3-70b-versatile",
    "mistral": "mistral/codestral-latest",
    "magistral": "mistral/magistral-medium-latest",
    "grok": "xai/grok-4.5",
    "qwen": "qwen/qwen3.8-max",
    "kimi": "kimi/kimi-k2.6",
    "glm": "glm/glm-5.2",
    "minimax": "minimax/minimax-m3",
    "vllm": "vllm/served",
    "router-claude": "openrouter/anthropic/claude-haiku-4.5",
    "router-gemini": "openrouter/google/gemini-3.8-flash",
}
VARIANTS = {"keepalive": "keepalive = 0.05", "fold": 'system_messages = "fold"'}
MOVED = "openrouter groq mistral xai qwen kimi glm minimax"  # the scripted provider has no certificate for their hosts
KEYS = "OPENAI ANTHROPIC GEMINI DEEPSEEK GROQ MISTRAL XAI DASHSCOPE MOONSHOT ZAI MINIMAX OPENROUTER"


@pytest.fixture(scope="session")
def profiles_proxy(running_provider):
    routes = [route_table(name, target) for name, target in MODELS.items()]
    routes.append(route_table("deepseek-sighted", MODELS["deepseek"], "images = true"))
    moved = [f'[providers.{name}]\nbase_url = "{running_provider.url}/v1"\n' for name in MOVED.split()]
    config = "".join(moved + routes) + dialect_config(running_provider.url, VARIANTS)
    keys = {f"{name}_API_KEY": PROVIDER_KEY for name in KEYS.split()}
    with Proxy(config, provider=running_provider, env=keys) as proxy, RawClient(proxy) as client:
        yield proxy, client


@pytest.fixture
def wire(profiles_proxy, provider):
    proxy, client = profiles_proxy
    log = proxy.log.from_now()
    yield Wire(client, provider, log)
    assert "has a bug" not in log.text
