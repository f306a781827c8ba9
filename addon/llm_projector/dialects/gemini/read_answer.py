from llm_projector.dialects import reading
from llm_projector.dialects.base import LOST_IMAGE, Reader
from llm_projector.dialects.gemini.partial_args import PartialArguments
from llm_projector.model.answer import Answer, Search, Usage
from llm_projector.model.conversation import Call, Citation
from llm_projector.model.failure import Failure, broken_answer, failure_in
from llm_projector.model.settings import Settings
from llm_projector.wire.jsonio import Json

CODE_PARTS = ("executableCode", "codeExecutionResult")
_MOST_SUPPORTS = 1000  # each costs a search of the whole text
_FILTER_WORDS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED", "SPII", "ESCALATION", "ARMOR")


def proof_for(part: Json, signature: str) -> Json:
    on = "call" if "functionCall" in part else "thought" if part.get("thought") else "text"
    return {"signature": signature, "on": on}


def code_as_text(part: Json) -> str:
    if code := part.get("executableCode"):
        return f"\n```{str(code.get('language', '')).lower()}\n{code.get('code', '')}\n```\n"
    if result := part.get("codeExecutionResult"):
        return f"\n```\n{result.get('output', '')}\n```\n"
    return ""


class GeminiReader(Reader):
    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        super().__init__(answer, settings, translating=translating)
        self._streamed_call: tuple[Call, PartialArguments] | None = None
        self._text_proof: Json | None = None  # held until the text ends, so that it does not split the text in two
        self._grounding: Json = {}
        self._has_candidates = False

    def read(self, frame: Json) -> None:
        frame = frame.get("response") or frame
        if frame.get("error"):
            raise failure_in(frame)
        candidates = frame.get("candidates") or ()
        if not self._has_candidates:
            self._has_candidates = bool(candidates)
            self.answer.identify(frame.get("responseId"), frame.get("modelVersion"))
            if (frame.get("promptFeedback") or {}).get("blockReason"):
                self.answer.stop("filter")
        for candidate in candidates:
            if candidate.get("index"):
                self.lost("candidates after the first")
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._part(part)
            if grounding := candidate.get("groundingMetadata"):
                self._grounding |= grounding
            if recited := candidate.get("citationMetadata"):
                self._cite(recited.get("citationSources") or recited.get("citations") or [])
            if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
                self._finish(str(reason), candidate.get("finishMessage"))
        if (usage := frame.get("usageMetadata")) and "promptTokenCount" in usage:
            self.answer.usage = _usage(usage)

    def whole_document(self) -> None:
        if self._has_candidates and not self.answer.reason:
            self._finish("STOP", None)

    def silence(self, *, half_frame: bool, reset: bool) -> None:
        """Content may follow a finish reason, so half a frame after one still means a cut."""
        if self.answer.reason and not half_frame and not (self._streamed_call and self.answer.reason == "stop"):
            self._report_grounding()
            self._seal_text()
            self.answer.end()

    def _part(self, part: Json) -> None:
        answer = self.answer
        signature = part.get("thoughtSignature")
        if part.get("thought"):
            answer.say("reasoning", part.get("text") or "")
        if signature:
            self._seal_text()
            proof = proof_for(part, signature)
            if proof["on"] != "text" or answer.is_open("reasoning"):
                answer.seal(proof)
            else:
                self._text_proof = proof
        if "functionCall" in part:
            self._seal_text()
            self._call(part["functionCall"])
        elif "text" in part:
            if not part.get("thought"):
                answer.say("text", part["text"] or "")
        elif code := code_as_text(part):
            answer.say("text", code)
        elif "inlineData" in part and self.translating:
            answer.say("text", LOST_IMAGE)
            self.lost("image in the answer")
        elif kinds := part.keys() - {"thought", "thoughtSignature"}:
            self.lost(f"{min(kinds)} in the answer")

    def _call(self, said: Json) -> None:
        if name := said.get("name"):
            if self._streamed_call:
                self._end_streamed_call()
            call = Call(said.get("id") or "", name, reading.arguments(said.get("args")) or {})
            if not (said.get("willContinue") or said.get("partialArgs")):
                self.answer.whole_call(call)
                return
            self._streamed_call = call, PartialArguments()
        if self._streamed_call:
            for partial in said.get("partialArgs") or ():
                self.answer.count(len(partial.get("stringValue", "")) + len(partial["jsonPath"]))
                self._streamed_call[1].add(partial)
            if not said.get("willContinue"):
                self._end_streamed_call()
        elif said:
            raise broken_answer("a tool call has no name")

    def _end_streamed_call(self) -> None:
        if self._streamed_call:
            (call, arguments), self._streamed_call = self._streamed_call, None
            call.arguments = call.arguments_object | arguments.assemble()
            self.answer.whole_call(call)

    def _finish(self, reason: str, explanation: str | None) -> None:
        if reason == "MAX_TOKENS":
            self.answer.stop("length")
        elif any(word in reason for word in _FILTER_WORDS):
            self.answer.stop("filter")
        elif reason == "STOP" or not self.translating:  # Gemini's own clients handle the other reasons
            self._end_streamed_call()
            self.answer.stop("stop")
        else:
            raise Failure(502, f"The provider stopped with finishReason {reason}. {explanation or ''}".strip(), reason)
        if self._streamed_call and self.translating:
            self.answer.drop_cut_call()

    def _seal_text(self) -> None:
        if self._text_proof:
            self.answer.close_part()
            self.answer.seal(self._text_proof)
            self._text_proof = None

    def _cite(self, sources: list[Json]) -> None:
        for source in sources:
            if url := source.get("uri"):
                self.answer.cite(Citation(url, source.get("title") or ""))

    def _report_grounding(self) -> None:
        pages = [chunk.get("web") or {} for chunk in self._grounding.get("groundingChunks") or ()]
        sources = [Citation(page.get("uri") or "", page.get("title") or "") for page in pages]
        if not all(pages):
            self.lost("file citations")
        text = self.answer.open_text() if sources else ""
        supports = self._grounding.get("groundingSupports") or []
        if len(supports) > _MOST_SUPPORTS:
            self.lost("citations")
        for support in supports[:_MOST_SUPPORTS]:
            # The segment's own offsets count bytes, so its text is the safer guide.
            quoted = (support.get("segment") or {}).get("text") or ""
            start = text.find(quoted)
            span = (start, start + len(quoted)) if quoted and start >= 0 else (0, None)
            for index in support.get("groundingChunkIndices") or ():
                if index < len(sources) and sources[index].url:
                    self.answer.cite(Citation(sources[index].url, sources[index].title, *span))
        if found := [source for source in sources if source.url]:
            self.answer.searched(Search("; ".join(self._grounding.get("webSearchQueries") or ()), found))


def _usage(usage: Json) -> Usage:
    thoughts = usage.get("thoughtsTokenCount") or 0
    sent = (usage["promptTokenCount"] or 0) + (usage.get("toolUsePromptTokenCount") or 0)
    made = (usage.get("candidatesTokenCount") or 0) + thoughts
    return Usage(sent, made, usage.get("cachedContentTokenCount") or 0, reasoning=thoughts)
