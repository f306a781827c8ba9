"""Token counts for routed models. They are estimates: the proxy has no provider's tokenizer."""

import logging
import math
from collections.abc import Iterable

from llm_projector.dialects import DIALECTS
from llm_projector.exchange import store
from llm_projector.exchange.messages import Reply, json_reply
from llm_projector.exchange.report import printable
from llm_projector.model.conversation import Call, Conversation, Endpoint, Media, Part, Result
from llm_projector.model.failure import bad_request
from llm_projector.model.settings import DialectName
from llm_projector.side.call import SideCall, models_in
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

logger = logging.getLogger(__name__)

ESTIMATE_HEADER = ("x-llm-projector-token-count", "estimate")

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_ATTACHMENT = 1500  # about a full-size image; its bytes say little about its tokens
_DIALECT_BY_SUFFIX: dict[str, DialectName] = {
    "/messages/count_tokens": "messages",
    "/responses/input_tokens": "responses",
    ":countTokens": "gemini",
}


def dialect_counted_at(path: str) -> DialectName | None:
    return next((dialect for suffix, dialect in _DIALECT_BY_SUFFIX.items() if path.endswith(suffix)), None)


def answer(call: SideCall) -> Reply | None:
    if call.method != "POST" or not (dialect := dialect_counted_at(call.path)):
        return None
    model = call.model_in_path or _model_in_body(call)
    if not (call.all_is_routed or call.is_routed(model)):
        return None
    asked = DIALECTS[dialect].read_request(_prompt(call, dialect), Endpoint(dialect, model=model or "?"))
    if asked.continued:
        raise store.not_found(asked.continued)
    try:
        count = estimate(asked)
    except jsonio.BadJson as error:
        raise bad_request(f"Malformed request: {error}.") from None
    logger.info("%s", printable(f"{model[:100] or '?'} token count: {count} (an estimate)"))
    counted: dict[DialectName, Json] = {
        "messages": {"input_tokens": count},
        "responses": {"object": "response.input_tokens", "input_tokens": count},
        "gemini": {"totalTokens": count},
    }
    return json_reply(200, counted[dialect], [ESTIMATE_HEADER])


def estimate(conversation: Conversation) -> int:
    tools = [[tool.name, tool.description, tool.schema] for tool in conversation.tools if not tool.deferred]
    schemas = [*tools, conversation.output.schema] if conversation.output else tools
    in_messages = sum(_TOKENS_PER_MESSAGE + _in_parts(message.parts) for message in conversation.messages)
    return in_messages + sum(_in_text(jsonio.text(schema)) for schema in schemas)


def _model_in_body(call: SideCall) -> str:
    """A body that cannot be read raises, and so stays here: it may be a routed model's prompt."""
    return next(iter(models_in(call.body)), "")


def _prompt(call: SideCall, dialect: DialectName) -> Json:
    body = call.body
    if dialect == "responses":
        stored = call.shared.store
        return stored.expanded({"input": []} | body, stored.find(body.get("previous_response_id")))
    wrapped = (body.get(key) for key in ("request", "generateContentRequest", "generate_content_request"))
    return next((inner for inner in wrapped if dialect == "gemini" and isinstance(inner, dict)), body)


def _in_parts(parts: Iterable[Part]) -> int:
    return sum(map(_in_part, parts))


def _in_part(part: Part) -> int:
    match part:
        case Media():
            return _TOKENS_PER_ATTACHMENT
        case Call():
            return _in_text(part.name + part.arguments_text)
        case Result():
            return _in_parts(part.parts)
        case _:
            return _in_text(part.text)


def _in_text(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
