from llm_projector.dialects.base import Relay
from llm_projector.dialects.gemini.read_answer import proof_for
from llm_projector.dialects.gemini.write_answer import wrapped_for
from llm_projector.wire.jsonio import Json


class GeminiRelay(Relay):
    _has_ending = False

    def mend(self, frame: Json) -> list[Json] | None:
        chunk = frame.get("response") or frame
        rewrap = (chunk is not frame) != (self.asked.endpoint.variant == "cloud_code")
        tagged = False
        self._has_ending |= "blockReason" in (chunk.get("promptFeedback") or ())
        for candidate in chunk.get("candidates") or ():
            self._has_ending |= bool(candidate.get("finishReason"))
            for part in ((candidate.get("content") or {}).get("parts") or ()) if self.routed else ():
                if signature := part.get("thoughtSignature"):
                    part["thoughtSignature"] = self.tagged(proof_for(part, signature))
                    tagged = True
        if rewrap:
            return [wrapped_for(self.asked, chunk)]
        return [frame] if tagged else None

    def ending(self) -> list[Json]:
        """A JSON answer is whole without a finish reason, but the stream made from it is not."""
        if self._has_ending or not self.asked.stream:
            return []
        self.notes.repaired("missing_finish_reason")
        candidate = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP", "index": 0}
        return [wrapped_for(self.asked, {"candidates": [candidate]})]
