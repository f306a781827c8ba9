from llm_projector.dialects.base import Reader, Relay
from llm_projector.dialects.messages.folding import block_delta, block_start, block_stop, opening_frames
from llm_projector.dialects.messages.write_answer import STOP_REASONS, message_start, write_usage
from llm_projector.model import ids
from llm_projector.model.conversation import Conversation
from llm_projector.wire.jsonio import Json


class MessagesRelay(Relay):
    def __init__(self, asked: Conversation, reader: Reader, *, routed: bool) -> None:
        super().__init__(asked, reader, routed=routed)
        self._open: set[int] = set()
        self._signatures: dict[int, list[str]] = {}  # in pieces, until the block ends
        self._started = self._has_stop_reason = self._stopped = False

    def mend(self, frame: Json) -> list[Json] | None:
        kind = frame.get("type")
        frames = [frame]
        match kind:
            case "content_block_delta":
                frames = self._delta(frame)
            case "content_block_start":
                frames = self._block_start(frame)
            case "content_block_stop":
                self._open.discard(frame["index"])
                frames = [*self._held_signature(frame["index"]), frame]
            case "message_start":
                self._started = True
                self._has_stop_reason = bool(frame["message"].get("stop_reason"))
                if not frame["message"].get("usage"):
                    self.notes.repaired("missing_usage")
                    frames = [frame | {"message": frame["message"] | {"usage": write_usage(None)}}]
            case "message_delta":
                frames = [*self._close_blocks(), self._message_delta(frame)]
            case "message_stop":
                frames = [*self._before_stop(), frame]
        if not self._started and kind != "ping":
            self._started = True
            self.notes.repaired("missing_message_start")
            frames.insert(0, message_start(f"msg_{ids.token()}", self.answer.model))
        return None if len(frames) == 1 and frames[0] is frame else frames

    def ending(self) -> list[Json]:
        if self._stopped:
            return []
        self.notes.repaired("missing_message_stop")
        return [*self._before_stop(), {"type": "message_stop"}]

    def _block_start(self, frame: Json) -> list[Json]:
        index, block = frame["index"], frame["content_block"]
        self._open.add(index)
        if block.get("text"):
            self.notes.repaired("text_in_block_start")
            return opening_frames(index, block)
        if block.get("type") == "tool_use" and not block.get("id"):
            self.notes.repaired("missing_call_id")
            return [block_start(index, block | {"id": "toolu_" + ids.token()})]
        field = {"thinking": "signature", "redacted_thinking": "data"}.get(block.get("type"))
        if self.routed and field and block.get(field):
            return [block_start(index, block | {field: self.tagged({field: block[field]})})]
        return [frame]

    def _delta(self, frame: Json) -> list[Json]:
        index, delta = frame["index"], frame["delta"]
        frames = [frame]
        if self.routed and delta.get("signature"):
            self._signatures.setdefault(index, []).append(delta["signature"])
            frames = []
        if index in self._open:
            return frames
        self.notes.repaired("missing_block_start")
        self._open.add(index)
        thinks = delta.get("type") in ("thinking_delta", "signature_delta")
        empty = {"type": "thinking", "thinking": "", "signature": ""} if thinks else {"type": "text", "text": ""}
        return [block_start(index, empty), *frames]

    def _held_signature(self, index: int) -> list[Json]:
        if not (pieces := self._signatures.pop(index, None)):
            return []
        return [block_delta(index, "signature_delta", "signature", self.tagged({"signature": "".join(pieces)}))]

    def _message_delta(self, frame: Json) -> Json:
        self._has_stop_reason |= bool(frame["delta"].get("stop_reason"))
        if frame.get("usage"):
            return frame
        self.notes.repaired("missing_usage")
        return frame | {"usage": write_usage(self.answer.usage)}

    def _close_blocks(self) -> list[Json]:
        if self._open:
            self.notes.repaired("missing_block_stop")
        unclosed, self._open = sorted(self._open), set()
        return [frame for index in unclosed for frame in (*self._held_signature(index), block_stop(index))]

    def _before_stop(self) -> list[Json]:
        self._stopped = True
        frames = self._close_blocks()
        if not self._has_stop_reason:
            self.notes.repaired("missing_finish_reason")
            stop = {"stop_reason": STOP_REASONS[self.answer.reason or "stop"], "stop_sequence": None}
            frames.append({"type": "message_delta", "delta": stop, "usage": write_usage(self.answer.usage)})
        return frames
