"""The environment on each side of the proxy: what leads a client to it, and what leads it onward."""

from collections.abc import Mapping
from pathlib import Path

from llm_projector.cli import keys, trust
from llm_projector.cli.errors import CommandError
from llm_projector.routing.config import is_http_url
from llm_projector.routing.router import Router

_OURS = "LLM_PROJECTOR_PROXY"  # tells the variables that we set from a proxy of the user's own
_PROXY_VARIABLES = ("https_proxy", "http_proxy", "all_proxy")
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1", "[::1]", "0.0.0.0", "127.0.0.0/8")  # where clients look for Ollama


def for_client(url: str, ca: Path, router: Router, environment: Mapping[str, str]) -> dict[str, str]:
    exceptions = [entry.strip() for entry in _either_case(environment, "no_proxy").split(",")]
    kept = ",".join(entry for entry in exceptions if entry and not _hides_a_provider(entry, router))
    in_both_cases = dict.fromkeys(_PROXY_VARIABLES, url) | {"no_proxy": kept}
    return {
        **{name.upper(): value for name, value in in_both_cases.items()},
        **in_both_cases,
        "NODE_USE_ENV_PROXY": "1",
        _OURS: url,
        **dict.fromkeys(trust.CA_VARIABLES, str(trust.bundle(ca, environment))),
    }


def base_urls(url: str) -> dict[str, str]:
    """For clients that ignore the proxy variables."""
    others = dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"), url)
    return {"OPENAI_BASE_URL": f"{url}/v1", **others}


def for_proxy(environment: Mapping[str, str], own_url: str) -> dict[str, str]:
    """The proxy never sees a placeholder, and is never sent to itself by a shell in which `env` was used."""
    cleaned = keys.without_placeholders(environment)
    cleaned = {name: value for name, value in cleaned.items() if name.lower() not in _PROXY_VARIABLES}
    ours = (own_url, own_url.replace("127.0.0.1", "localhost"), environment.get(_OURS))
    for name in ("https_proxy", "http_proxy"):
        source = name if _either_case(environment, name) else "all_proxy"
        if (written := _either_case(environment, source)) and (url := _with_scheme(written)) not in ours:
            if is_http_url(url):
                cleaned[name] = url
            elif name == "https_proxy":  # the value is not shown: it may hold a password
                raise CommandError(
                    f"{source.upper()} is not an http:// or https:// proxy, the only kinds that mitmproxy can use. "
                    "Set HTTPS_PROXY to one, or unset the variable to connect directly."
                )
    return cleaned


def _either_case(environment: Mapping[str, str], name: str) -> str:
    return (environment.get(name) or environment.get(name.upper(), "")).strip()


def _with_scheme(url: str) -> str:
    return (url if "://" in url else f"http://{url}").rstrip("/")


def _hides_a_provider(exception: str, router: Router) -> bool:
    """Whether this entry of NO_PROXY would take a client's model requests past us."""
    domain = exception.lower().lstrip("*.").removesuffix(":443").removesuffix(":11434")
    globs = [glob for provider in router.config.providers.values() for glob in provider.hosts]
    globs += [route.host for route in router.config.routes if route.host]
    covers_one = any(glob.lower().endswith(f".{domain}") for glob in globs)
    return not domain or domain in _LOCAL_HOSTS or covers_one or router.names(domain)
