"""Anthropic's Messages."""

import re

from llm_projector.dialects.base import Dialect
from llm_projector.dialects.messages.folding import fold, unfold
from llm_projector.dialects.messages.read_answer import MessagesReader
from llm_projector.dialects.messages.read_request import read_request
from llm_projector.dialects.messages.relay import MessagesRelay
from llm_projector.dialects.messages.stream import MessagesStream, error_body
from llm_projector.dialects.messages.write_answer import MessagesWriter
from llm_projector.dialects.messages.write_request import takes_media, write_request

DIALECT = Dialect(
    name="messages",
    read_request=read_request,
    write_request=write_request,
    path=lambda _conversation: "/messages",
    reader=MessagesReader,
    writer=MessagesWriter,
    relay=MessagesRelay,
    stream=MessagesStream,
    unfold=unfold,
    fold=fold,
    error_body=error_body,
    takes_media=takes_media,
    auth="x-api-key",
    headers=(("anthropic-version", "2023-06-01"),),
    takes_system_messages=False,
    needs_signed_reasoning=lambda _settings: True,
    legal_call_id=re.compile(r"[a-zA-Z0-9_-]+"),
    longest_tool_name=128,
)
