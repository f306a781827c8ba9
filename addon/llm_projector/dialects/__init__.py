"""Five dialects, each read into and written from the neutral model. None imports another."""

from llm_projector.dialects import chat, gemini, messages, ollama, responses
from llm_projector.dialects.base import Dialect

DIALECTS: dict[str, Dialect] = {
    package.DIALECT.name: package.DIALECT for package in (chat, responses, messages, gemini, ollama)
}
