"""OpenAI's Chat Completions."""

import re

from llm_projector.dialects.base import Dialect
from llm_projector.dialects.chat.folding import fold, unfold
from llm_projector.dialects.chat.read_answer import ChatReader
from llm_projector.dialects.chat.read_request import read_request
from llm_projector.dialects.chat.relay import ChatRelay
from llm_projector.dialects.chat.write_answer import ChatStream, ChatWriter
from llm_projector.dialects.chat.write_request import takes_media, write_request
from llm_projector.dialects.openai_errors import error_body

DIALECT = Dialect(
    name="chat",
    read_request=read_request,
    write_request=write_request,
    path=lambda _conversation: "/chat/completions",
    reader=ChatReader,
    writer=ChatWriter,
    relay=ChatRelay,
    stream=ChatStream,
    unfold=unfold,
    fold=fold,
    error_body=error_body,
    takes_media=takes_media,
    legal_call_id=re.compile(r".{1,40}"),
)
