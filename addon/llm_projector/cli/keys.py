"""Keys on both sides: the placeholders that clients insist on, and the providers' keys that routes need."""

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_projector.exchange.credentials import keys_of
from llm_projector.routing.config import Config, Provider, Route

PLACEHOLDER = "llm-projector-placeholder"

type Environment = Mapping[str, str]


def _folder(environment: Environment, variable: str) -> Path:
    return Path(environment.get(variable) or environment.get("HOME") or Path.home())


def _sets(path: Path, *names: str) -> bool:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(document, dict) and any(map(document.get, names))


def _says(path: Path, pattern: bytes) -> bool:
    try:
        return bool(re.search(pattern, path.read_bytes(), re.MULTILINE))
    except OSError:
        return False


def _claude_is_logged_in(environment: Environment) -> bool:
    home = _folder(environment, "CLAUDE_CONFIG_DIR")
    folder = home if environment.get("CLAUDE_CONFIG_DIR") else home / ".claude"
    return (
        bool(environment.get("CLAUDE_CODE_OAUTH_TOKEN"))
        or _sets(folder / ".credentials.json", "claudeAiOauth")
        or _sets(home / ".claude.json", "primaryApiKey")
        or (sys.platform == "darwin" and _sets(home / ".claude.json", "oauthAccount"))  # its token is in the keychain
        or _sets(folder / "settings.json", "apiKeyHelper")
    )


def _codex_is_logged_in(environment: Environment) -> bool:
    folder = Path(environment.get("CODEX_HOME") or _folder(environment, "HOME") / ".codex")
    uses_keyring = _says(folder / "config.toml", rb"^\s*cli_auth_credentials_store\s*=\s*.(keyring|auto)")
    return uses_keyring or (folder / "auth.json").exists()


def _gemini_is_logged_in(environment: Environment) -> bool:
    """It goes by the method in its settings, which may hold comments. Stored tokens alone are not used."""
    settings = _folder(environment, "GEMINI_CLI_HOME") / ".gemini" / "settings.json"
    return _says(settings, rb'^(?!\s*//).*"selectedType"\s*:\s*"\w')


@dataclass(frozen=True, slots=True)
class _ClientKey:
    variable: str
    alternatives: tuple[str, ...] = ()
    agent: str = ""  # which would take the variable in place of its login
    is_logged_in: Callable[[Environment], bool] = lambda _environment: False


_CLIENT_KEYS = (
    _ClientKey("ANTHROPIC_API_KEY", ("ANTHROPIC_AUTH_TOKEN",), "claude", _claude_is_logged_in),
    _ClientKey("CODEX_API_KEY", ("CODEX_ACCESS_TOKEN",), "codex", _codex_is_logged_in),
    _ClientKey(
        "GEMINI_API_KEY",
        ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI"),
        is_logged_in=_gemini_is_logged_in,
    ),
    _ClientKey("OPENAI_API_KEY"),
)


def placeholders(environment: Environment, command: Sequence[str] = (), *, all_is_routed: bool = False) -> list[str]:
    """The variables to fill in. An SDK knows nothing of an agent's login, so it gets one where that harms nobody."""

    def is_needed(key: _ClientKey) -> bool:
        if any(environment.get(name) for name in (key.variable, *key.alternatives)):
            return False
        may_displace_login = key.agent and (not command or key.agent in " ".join(command).lower())
        return (all_is_routed and not may_displace_login) or not key.is_logged_in(environment)

    return [key.variable for key in _CLIENT_KEYS if is_needed(key)]


def without_placeholders(environment: Environment) -> dict[str, str]:
    return {name: value for name, value in environment.items() if value != PLACEHOLDER}


def lacks_key(provider: Provider, environment: Environment) -> bool:
    needs_one = provider.key_variables and not provider.key_optional
    return bool(needs_one) and not keys_of(provider, without_placeholders(environment))


def missing(config: Config, environment: Environment) -> list[tuple[Route, str]]:
    """Each route in reach whose provider has no key, with what to do about it."""
    # A route to Anthropic ends at the host that Claude Code addressed, where its own login serves.
    exempt = {"anthropic"} if environment.get("ANTHROPIC_AUTH_TOKEN") or _claude_is_logged_in(environment) else set()
    return [
        (route, f"the route {route.model} goes to {name}, which has no key: set {' or '.join(provider.key_variables)}")
        for route in routes_in_reach(config)
        for name in dict(route.to)
        if name not in exempt and lacks_key(provider := config.providers[name], environment)
    ]


def takes_everything(route: Route) -> bool:
    return route.model == "*" and route.host is None


def routes_in_reach(config: Config) -> Sequence[Route]:
    last = next((place for place, route in enumerate(config.routes, 1) if takes_everything(route)), None)
    return config.routes[:last]
