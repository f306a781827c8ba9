"""The error object that Chat and Responses share."""

from llm_projector.model.failure import Failure
from llm_projector.wire.jsonio import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else _TYPES.get(failure.status, "invalid_request_error")
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}
