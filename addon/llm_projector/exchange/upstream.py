"""Builds the request for one provider: body, URL and headers."""

from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urlsplit

from llm_projector import limits
from llm_projector.dialects import DIALECTS
from llm_projector.exchange import credentials, store
from llm_projector.exchange.messages import TRANSPORT_HEADERS, Headers, Origin, Request
from llm_projector.exchange.shared import Shared
from llm_projector.model.conversation import Conversation
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.repairs import controls, history
from llm_projector.repairs.recipient import Recipient
from llm_projector.repairs.toolbox import Toolbox
from llm_projector.routing.config import port_of
from llm_projector.routing.router import Target
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_OURS_TO_SET = TRANSPORT_HEADERS.union(
    ["host", "proxy-connection", "proxy-authorization", "te", "expect", "accept-encoding"],
    [f"sec-websocket-{name}" for name in ("key", "version", "extensions", "protocol")],
)
_DIALECT_HEADERS = ("anthropic-version", "anthropic-beta")
_VENDOR_HEADERS = ("x-openai-internal-codex-responses-lite", "x-codex-beta-features")


@dataclass(slots=True)
class Prepared:
    request: Request
    conversation: Conversation
    recipient: Recipient
    toolbox: Toolbox
    with_clients_headers: bool  # it goes to the host that the client addressed, on the client's own key


@dataclass(frozen=True, slots=True)
class Concessions:
    """What is left out of a second try, after the provider refused it."""

    reasoning: bool = False
    thinking: bool = False


def prepare(
    asked: Conversation,
    client: Request,
    target: Target,
    key: str | None,
    shared: Shared,
    notes: Notes,
    concessions: Concessions,
) -> Prepared:
    recipient = _recipient(asked, client, target, shared)
    if asked.continued and not (
        recipient.same_dialect and (target.settings.native or asked.continued == "cachedContent")
    ):
        raise store.not_found(asked.continued)
    origin, base_path, base_query = _split(target.base_url) if target.base_url else (client.origin, "", "")
    configured_headers = target.settings.headers
    if not goes_to_base_url(target, client):  # what the user configured is for that address alone
        origin, base_query, configured_headers = client.origin, "", {}
    at_clients_host = key is None and origin == client.origin

    toolbox = Toolbox(asked, recipient, notes)
    conversation = _conversation(asked, target, recipient, toolbox, shared, notes, concessions)
    conversation.wrapped = base_path.endswith("/v1internal")
    in_place = target.route is None and recipient.same_dialect
    if in_place:
        conversation.wrapped = asked.endpoint.variant == "cloud_code"
    body = _with_quirks(recipient.dialect.write_request(conversation, target.settings, notes), target.settings)
    data = jsonio.dumps(body)
    if recipient.same_dialect and client.body and body == asked.source:
        data = client.body

    path = recipient.dialect.path(conversation)
    if in_place:
        path = _in_place_path(client.path, recipient.dialect.path(replace(asked, wrapped=conversation.wrapped)), path)
    else:
        path = base_path + path + (("&" if "?" in path else "?") + base_query if base_query else "")
    headers = _headers(
        client, recipient, key, configured_headers, at_clients_host=at_clients_host, stream=conversation.stream
    )
    return Prepared(Request("POST", origin, path, headers, data), conversation, recipient, toolbox, at_clients_host)


def goes_to_clients_host(target: Target, client: Request) -> bool:
    return target.route is None or _split(target.base_url)[0] == client.origin


def goes_to_base_url(target: Target, client: Request) -> bool:
    return target.route is not None or _split(target.base_url)[0] == client.origin


def _recipient(asked: Conversation, client: Request, target: Target, shared: Shared) -> Recipient:
    same_dialect = asked.speaks(target.dialect)
    addressed = shared.router.provider_at(client.origin.host)
    is_addressed = target.route is None or target.provider is addressed or (addressed is None and same_dialect)
    verbatim = target.route is None and same_dialect and target.settings.native
    return Recipient(
        target.provider.name, DIALECTS[target.dialect], target.settings, same_dialect, is_addressed, not verbatim
    )


def _conversation(
    asked: Conversation,
    target: Target,
    recipient: Recipient,
    toolbox: Toolbox,
    shared: Shared,
    notes: Notes,
    concessions: Concessions,
) -> Conversation:
    settings = target.settings
    messages = shared.memory.recall(asked.messages) if recipient.mending else asked.messages
    conversation = replace(
        asked,
        model=target.model,
        stream=asked.stream if settings.upstream == "auto" else settings.upstream == "stream",
        messages=toolbox.in_history(messages),
        tools=toolbox.tools,
        tool_choice=toolbox.choice,
        changed={"tools"} if toolbox.changed else set(),
        mending=recipient.mending,
    )
    if not recipient.same_dialect:
        for name in asked.untranslatable:
            notes.lost(name)
    elif asked.thinking and target.model != asked.model and (settings.native or settings.thinking != "standard"):
        conversation.changed.add("thinking")  # the client chose its terms for another model
    controls.adjust(conversation, recipient, notes, without_thinking=concessions.thinking)
    conversation.messages = history.mended(conversation, recipient, notes, without_reasoning=concessions.reasoning)
    return conversation


def _with_quirks(body: Json, settings: Settings) -> Json:
    if settings.extra_body:
        body = _merged(settings.extra_body, body)
    for name in settings.drop_fields:
        holder, _, inner = name.partition(".")
        if not inner:
            body.pop(holder, None)
        elif isinstance(value := body.get(holder), list):
            body[holder] = [_without(each, inner) for each in value]
        elif holder in body:
            body[holder] = _without(value, inner)
    return body


def _merged(defaults: Json, given: Json) -> Json:
    nested = {
        key: _merged(value, given[key])
        for key, value in defaults.items()
        if isinstance(value, dict) and isinstance(given.get(key), dict)
    }
    return defaults | given | nested


def _without(value: object, name: str) -> object:
    return (
        {key: each for key, each in value.items() if key != name}
        if isinstance(value, dict) and name in value
        else value
    )


@lru_cache(limits.SMALL_CACHE_ENTRIES)
def _split(base_url: str) -> tuple[Origin, str, str]:
    parts = urlsplit(base_url)
    origin = Origin(parts.scheme, parts.hostname or "", port_of(parts))
    return origin, parts.path.rstrip("/"), parts.query


def _in_place_path(client_path: str, as_asked: str, as_sent: str) -> str:
    """The client's own path, changed only in its last step: some dialects put the mode there."""
    if as_asked == as_sent:
        return client_path
    path, _, query = client_path.partition("?")
    old, new = (each.partition("?")[0].rpartition(":")[2] for each in (as_asked, as_sent))
    parameters = [each for each in query.split("&") if each and not each.startswith("alt=")] + as_sent.split("?")[1:]
    return path.removesuffix(old) + new + ("?" + "&".join(parameters) if parameters else "")


def _headers(
    client: Request,
    recipient: Recipient,
    key: str | None,
    configured: dict[str, str],
    *,
    at_clients_host: bool,
    stream: bool,
) -> Headers:
    settings = recipient.settings
    ours = {name.lower(): value for name, value in configured.items()}
    ours["accept-encoding"] = "identity" if stream else "gzip"  # some servers hold back a compressed stream
    if at_clients_host and recipient.same_dialect:
        kept = [(name, value) for name, value in client.headers if name not in _OURS_TO_SET and name not in ours]
        defaults = {"content-type": "application/json"}
    else:
        allowed = (
            "user-agent",
            *_DIALECT_HEADERS * recipient.same_dialect,
            *_VENDOR_HEADERS * recipient.takes_everything,
        )
        kept = [(name, _without_login(value)) for name, value in client.headers if name in allowed and name not in ours]
        kept = [(name, value) for name, value in kept if value]
        defaults = dict(recipient.dialect.headers, **{"content-type": "application/json"})
    has_own_key = any(name in credentials.SECRET_HEADERS for name, _ in kept)
    if not has_own_key and (key := key or (at_clients_host and credentials.client_key(client)) or None):
        ours |= credentials.key_header(settings.auth or recipient.dialect.auth, key)
    missing = [(name, value) for name, value in defaults.items() if name not in ours and name not in dict(kept)]
    return [*kept, *missing, *ours.items()]


def _without_login(value: str) -> str:
    """Anthropic's OAuth flag goes with the client's login, which stays behind."""
    return ",".join(flag for flag in value.split(",") if not flag.strip().startswith("oauth-"))
