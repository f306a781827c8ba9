"""A client's bytes as a JSON object, or a 400 or 413 that says why not."""

from llm_projector import limits
from llm_projector.exchange.messages import Request
from llm_projector.model.failure import Failure, bad_request
from llm_projector.wire import jsonio
from llm_projector.wire.compression import BadEncoding, inflater
from llm_projector.wire.jsonio import Json


def too_large(limit: int = limits.REQUEST_BYTES) -> Failure:
    message = f"The request is larger than llm-projector's limit of {limit / limits.MIB:.3g} MiB."
    return Failure(413, message, "request_too_large")


def read_body(request: Request) -> Json:
    """Leaves the request's body decompressed."""
    try:
        if inflate := inflater(request.header("content-encoding")):
            inflated = bytearray()
            for piece in inflate(request.body):
                inflated += piece
                if len(inflated) > limits.REQUEST_BYTES:
                    raise too_large()
            request.body = bytes(inflated)
    except BadEncoding as error:
        raise bad_request(f"Malformed request: {error}.") from None
    return parsed(request.body)


def parsed(data: bytes) -> Json:
    try:
        body = jsonio.loads(data)
    except jsonio.BadJson as error:
        raise bad_request(f"Malformed request: the body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise bad_request("Malformed request: the body must be a JSON object.")
    return body
