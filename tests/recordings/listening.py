"""What an answer comes to in each vendor's SDK, failures included."""

from dataclasses import replace

import anthropic
import ollama
import openai
from google.genai import errors

from tests.support.clients import Responses, Result, Sdks
from tests.support.raw import PROMPT, TOOL


class ResponseFailed(Exception):
    pass


_REPORTED = (ResponseFailed, openai.APIError, anthropic.APIStatusError, errors.APIError, ollama.ResponseError)


class _ResponsesThatMayFail(Responses):
    """This SDK reports a failed stream as an event, where the others raise."""

    def _streamed(self, request):
        with self.client.responses.stream(**request) as stream:
            response = list(stream)[-1].response
        if response.status == "failed":
            raise ResponseFailed(response.error.message)
        return response


class Listener(Sdks):
    def hear(self, model, dialect, stream):
        conversation = self.conversation(dialect, model, stream=stream)
        if dialect == "responses":
            conversation = _ResponsesThatMayFail(self.openai, model, stream, [TOOL])
        try:
            result = conversation.say(PROMPT)
        except openai.APIConnectionError:
            raise
        except _REPORTED as error:
            print(f"{dialect}, stream={stream}: {error}")
            return Result("", "", [], "failed", None)
        if dialect == "chat":  # the SDK joins whatever a stream repeats, and its user sends that back
            assert conversation.history[-1]["role"] == "assistant"
        if not any(result.usage or ()):  # where a dialect requires usage, zeros stand for none
            result = replace(result, usage=None)
        # By default only a Responses client is shown lone reasoning as text.
        return replace(result, text="") if result.text == result.reasoning else result
