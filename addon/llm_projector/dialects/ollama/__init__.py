"""Ollama's native /api/chat and /api/generate."""

from llm_projector.dialects.base import Dialect, Relay
from llm_projector.dialects.ollama.read_answer import OllamaReader
from llm_projector.dialects.ollama.read_request import read_request
from llm_projector.dialects.ollama.write_answer import OllamaStream, OllamaWriter, error_body, fold
from llm_projector.dialects.ollama.write_request import path, write_request

DIALECT = Dialect(
    name="ollama",
    read_request=read_request,
    write_request=write_request,
    path=path,
    reader=OllamaReader,
    writer=OllamaWriter,
    relay=Relay,
    stream=OllamaStream,
    fold=fold,
    error_body=error_body,
    takes_media=lambda media: media.kind == "image" and media.data is not None,
    limits_parallel_calls=False,
)
