"""One small tool call to a provider, sent through the real proxy, and what to fix if it fails."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from llm_projector.cli.launch import Proxy
from llm_projector.model.failure import Failure, failure_in
from llm_projector.routing.router import Target

_TOOL = {
    "name": "get_time",
    "description": "The current time in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
_REQUEST = {
    "messages": [{"role": "user", "content": "Call get_time for Lisbon."}],
    "tools": [{"type": "function", "function": _TOOL}],
    "max_tokens": 2048,  # a model may reason first
}
_TOOLS_ADVICE = "Coding agents need a model that calls tools: choose one, or switch tool calling on in the server."
_LONGEST_QUOTE = 300


def fault(proxy: Proxy, alias: str, target: Target, timeout: float) -> str | None:
    """What went wrong and, on a second line, what to do. The proxy has taken any key out of a provider's words."""
    try:
        with closing(HTTPConnection(urlsplit(proxy.reverse_url or "").netloc, timeout=timeout)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(_REQUEST | {"model": alias}))
            response = connection.getresponse()
            answer = json.loads(response.read())
    except TimeoutError:
        return f"no answer in {timeout} s.\nIf the model is still loading, raise --timeout. {_url_advice(target)}"
    except (OSError, HTTPException, ValueError) as error:
        return f"the proxy gave no usable answer ({type(error).__name__}).\n{_url_advice(target)}"
    if response.status == 200 and "error" not in answer:
        called = any(choice.get("message", {}).get("tool_calls") for choice in answer.get("choices", ()))
        return None if called else f"it answered, but did not call the tool.\n{_TOOLS_ADVICE}"
    failure = failure_in(answer, None if response.status == 200 else response.status)
    said = " ".join(failure.message.split())[:_LONGEST_QUOTE]
    return f"{failure.status} {said}\n{_advice(failure, target)}"


def shown_url(target: Target) -> str:
    url, _, query = target.base_url.partition("?")
    return f"{url}?..." if query else url  # a query may hold a key


def key_advice(target: Target) -> str:
    if variables := " or ".join(target.provider.key_variables):
        return f"Set {variables} to a key for {shown_url(target)}."
    return f"Name the variable that holds its key in providers.{target.provider.name}.api_key_env."


def _url_advice(target: Target) -> str:
    return f"Check that a server runs at {shown_url(target)}, or correct providers.{target.provider.name}.base_url."


def _advice(failure: Failure, target: Target) -> str:
    words, table = failure.message.lower(), f"providers.{target.provider.name}"
    if failure.code == "upstream_unreachable":
        if "certificate" in words:
            return "If a private CA signed its certificate, set SSL_CERT_FILE to that CA's PEM file."
        return _url_advice(target)
    if failure.status in (401, 403) or "api key" in words:  # Gemini answers a bad key with 400
        return key_advice(target)
    if failure.status in (402, 429):
        return "The account is out of credit or over its rate limit."
    if failure.status in (400, 404, 422) and "model" in words and "tool" not in words:
        return f"Check that the provider has a model called {target.model}."
    if failure.status < 500 and "tool" in words:
        return _TOOLS_ADVICE
    if failure.status < 500 or failure.status == 502:  # as for an answer that we cannot read
        return f"Check {table}.base_url ({shown_url(target)}) and {table}.dialect ({target.dialect})."
    return "The provider has trouble of its own: try again later."
