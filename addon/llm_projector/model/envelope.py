"""Envelopes: state of ours that rides in a client's history, in a field that the client echoes.

An envelope is base64 of `projector`, a version digit and JSON. It is plain base64 because Gemini's SDKs decode and
re-encode the field. Users' histories outlive releases, so every version that was ever written must stay readable.
"""

import base64
import binascii
from collections.abc import Iterable
from typing import Any

from llm_projector.model.conversation import Reasoning, Seal
from llm_projector.model.failure import bad_request
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_MAGIC = b"projector"
_PREFIX = base64.b64encode(_MAGIC).decode()
_VERSION = b"1"


def is_envelope(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_PREFIX)


def wrap_reasoning(parts: Iterable[Reasoning], *, with_text: bool = True) -> str:
    entries = [
        {"issuer": seal.issuer, "dialect": seal.dialect, "proof": seal.proof, "text": part.text if with_text else None}
        for part in parts
        if (seal := part.seal)
    ]
    return _wrap({"reasoning": entries})


def unwrap_reasoning(envelope: str, visible_text: str = "") -> list[Reasoning]:
    parts = []
    match _unwrap(envelope):
        case {"reasoning": [*entries]}:
            for entry in entries:
                match entry:
                    case {"issuer": str(issuer), "dialect": str(dialect), "proof": dict(proof), "text": text}:
                        text = text if isinstance(text, str) else visible_text
                        parts.append(Reasoning(text, Seal(issuer, dialect, proof)))
    return parts


def wrap_summary(summary: str) -> str:
    return _wrap({"summary": summary})


def unwrap_summary(envelope: str) -> str:
    match _unwrap(envelope):
        case {"summary": str(summary)}:
            return summary
    raise bad_request("A compaction item in the history is damaged, so the conversation before it cannot be restored.")


def _wrap(contents: Json) -> str:
    return base64.b64encode(_MAGIC + _VERSION + jsonio.dumps(contents)).decode()


def _unwrap(envelope: str) -> Any:
    """None if it is damaged."""
    try:
        contents = base64.urlsafe_b64decode(envelope + "==").removeprefix(_MAGIC)
        if contents[:1].isdigit() and contents[:1] != _VERSION:
            raise bad_request("This history was written by a newer llm-projector. Upgrade to continue it.")
        return jsonio.loads(contents[1:])
    except (binascii.Error, ValueError):
        return None
