"""OpenAI's Responses, with the extensions that Codex uses."""

import re

from llm_projector.dialects.base import Dialect
from llm_projector.dialects.openai_errors import error_body
from llm_projector.dialects.responses.events import fold, unfold
from llm_projector.dialects.responses.read_answer import ResponsesReader
from llm_projector.dialects.responses.read_request import read_request
from llm_projector.dialects.responses.relay import ResponsesRelay
from llm_projector.dialects.responses.stream import ResponsesStream
from llm_projector.dialects.responses.write_answer import CompactionWriter, ResponsesWriter
from llm_projector.dialects.responses.write_request import path, takes_media, write_request

DIALECT = Dialect(
    name="responses",
    read_request=read_request,
    write_request=write_request,
    path=path,
    reader=ResponsesReader,
    writer=ResponsesWriter,
    relay=ResponsesRelay,
    stream=ResponsesStream,
    unfold=unfold,
    fold=fold,
    error_body=error_body,
    takes_media=takes_media,
    compaction_writer=CompactionWriter,
    calls_come_last=True,
    needs_signed_reasoning=lambda settings: settings.native,
    legal_call_id=re.compile(r".{1,64}"),
)
