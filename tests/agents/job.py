"""One agent doing the scripted model's task through a proxy."""

from tests.agents.model import TASK, Model
from tests.support import PROVIDER_KEY
from tests.support.proxy import Proxy, route_table

# Built-in profiles on their real URLs. DeepSeek is held to Chat, or Codex would reach it through Responses.
TARGETS = {
    "chat": "deepseek/deepseek-v4-pro",
    "responses": "openai/gpt-5.5",
    "messages": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3-pro-preview",
    "ollama": "ollama/qwen3",
}
PROVIDERS = '[providers.deepseek]\ndialect = "chat"\n[providers.ollama]\ncontext_window = 65536\n'
KEYS = {f"{name}_API_KEY": PROVIDER_KEY for name in ("DEEPSEEK", "OPENAI", "ANTHROPIC", "GEMINI")}


class Job:
    def __init__(self, agent, provider, stack):
        self.agent, self.model, self.proxy = agent, Model(agent.workspace), None
        self._provider, self._stack = provider, stack
        provider.always(self.model)

    def start(self, dialect, *proxy_arguments, glob="*", settings=""):
        self.start_with(PROVIDERS + route_table(glob, TARGETS[dialect], settings), *proxy_arguments)

    def start_with(self, config, *proxy_arguments):
        self.proxy = self._stack.enter_context(Proxy(config, *proxy_arguments, provider=self._provider, env=KEYS))
        self.agent.use(self.proxy)
        self.agent.start(TASK)

    def assert_done(self, steps=(1, 2, 3, 4)):
        status = self.agent.wait()
        log = self.proxy.log.text if self.proxy else ""
        story = "\n".join([*self.model.refusals, self.agent.output, log])
        assert not self.model.refusals, story
        assert (status, self.model.steps) == (0, list(steps)), story
        assert self.model.file_is_edited, story
        assert self.model.conclusion in self.agent.output, story
        assert "Traceback" not in log and "has a bug" not in log, story
