"""The tool trace: whether tools and calls crossed unchanged, without saying what they were."""

import hmac
import secrets
from collections.abc import Iterable

from llm_projector.model.conversation import Call, Tool
from llm_projector.wire import jsonio

_KEY = secrets.token_bytes(32)


def tool_trace(declared: list[Tool], sent: list[Tool], made: list[Call], received: list[Call]) -> str:
    return (
        f"declared={_digest(tool.name for tool in declared)} sent={_digest(tool.name for tool in sent)} "
        f"made={_digest(map(_gist, made))} received={_digest(map(_gist, received))}"
    )


def _gist(call: Call) -> object:
    return [call.name, call.arguments if call.kind == "freeform" else call.arguments_object]


def _digest(values: Iterable[object]) -> str:
    if not (listed := list(values)):
        return "0:none"
    return f"{len(listed)}:{hmac.digest(_KEY, jsonio.canonical(listed), 'sha256').hex()[:12]}"
