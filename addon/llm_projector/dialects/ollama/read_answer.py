from llm_projector.dialects import reading
from llm_projector.dialects.base import Reader
from llm_projector.dialects.think_tags import ThinkTags
from llm_projector.model.answer import Answer, Usage
from llm_projector.model.conversation import Call
from llm_projector.model.failure import failure_in
from llm_projector.model.settings import Settings
from llm_projector.wire.jsonio import Json


class OllamaReader(Reader):
    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        super().__init__(answer, settings, translating=translating)
        self._text = ThinkTags(answer, enabled=translating and settings.think_tags)

    def read(self, frame: Json) -> None:
        if frame.get("error"):
            raise failure_in(frame)
        answer = self.answer
        if not answer.parts:
            answer.identify(None, frame.get("model"))
        message = frame.get("message") or frame
        if thought := message.get("thinking"):
            answer.say("reasoning", thought)
        if text := message.get("content") or frame.get("response"):
            self._text.say(text)
        for call in message.get("tool_calls") or ():
            self._text.release()
            function = call["function"]
            arguments = reading.arguments(function.get("arguments"))
            answer.whole_call(Call(call.get("id") or "", function.get("name") or "", arguments))
        if frame.get("done"):
            self._text.release()
            if "eval_count" in frame or "prompt_eval_count" in frame:
                answer.usage = Usage(frame.get("prompt_eval_count") or 0, frame.get("eval_count") or 0)
            answer.stop("length" if frame.get("done_reason") == "length" else "stop")
            answer.end()
