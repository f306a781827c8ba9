"""Google's generateContent: the Gemini API, Vertex, and the Cloud Code wrapper around both."""

from llm_projector.dialects.base import Dialect
from llm_projector.dialects.gemini.folding import fold
from llm_projector.dialects.gemini.read_answer import GeminiReader
from llm_projector.dialects.gemini.read_request import read_request
from llm_projector.dialects.gemini.relay import GeminiRelay
from llm_projector.dialects.gemini.write_answer import GeminiStream, GeminiWriter, error_body
from llm_projector.dialects.gemini.write_request import path, write_request

DIALECT = Dialect(
    name="gemini",
    read_request=read_request,
    write_request=write_request,
    path=path,
    reader=GeminiReader,
    writer=GeminiWriter,
    relay=GeminiRelay,
    stream=GeminiStream,
    fold=fold,
    error_body=error_body,
    takes_media=lambda _media: True,
    auth="x-goog-api-key",
    takes_system_messages=False,
    takes_root_unions=True,
    limits_parallel_calls=False,
    searches_beside_functions=False,
)
