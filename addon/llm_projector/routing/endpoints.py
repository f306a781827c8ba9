"""Recognises a model request by its path, on whatever host."""

import re
from urllib.parse import parse_qs, unquote

from llm_projector.model.conversation import Endpoint

_BY_SUFFIX = {
    "/chat/completions": Endpoint("chat"),
    "/responses": Endpoint("responses"),
    "/responses/compact": Endpoint("responses", "compact"),
    "/v1/messages": Endpoint("messages"),
    "/api/chat": Endpoint("ollama"),
    "/api/generate": Endpoint("ollama", "generate"),
}
_GEMINI = re.compile(r"(?:/models/(?P<model>.+)|/v1internal):(?P<method>generateContent|streamGenerateContent)$")


def recognise(path: str) -> Endpoint | None:
    path, _, query = path.partition("?")
    path = path.rstrip("/")
    for suffix, endpoint in _BY_SUFFIX.items():
        if path.endswith(suffix):
            return endpoint
    if len(path) > 2048 or not (found := _GEMINI.search(unquote(path))):
        return None
    stream = found["method"] == "streamGenerateContent"
    array = stream and parse_qs(query).get("alt") != ["sse"]
    return Endpoint("gemini", "" if found["model"] else "cloud_code", found["model"], stream, array)
