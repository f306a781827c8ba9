from llm_projector.dialects.base import Relay
from llm_projector.dialects.gemini.read_answer import proof_for
from llm_projector.dialects.gemini.write_answer import wrapped_for
from llm_projector.wire.jsonio import Json


class GeminiRelay(Relay):
    def mend(self, frame: Json) -> list[Json] | None:
        chunk = frame.get("response") or frame
        rewrap = (chunk is not frame) != (self.asked.endpoint.variant == "cloud_code")
        tagged = False
        for candidate in (chunk.get("candidates") or ()) if self.routed else ():
            for part in (candidate.get("content") or {}).get("parts") or ():
                if signature := part.get("thoughtSignature"):
                    part["thoughtSignature"] = self.tagged(proof_for(part, signature))
                    tagged = True
        if rewrap:
            return [wrapped_for(self.asked, chunk)]
        return [frame] if tagged else None
