"""Every bound on what a client or a provider can make us hold. docs/reliability.md lists them for users."""

MIB = 1024 * 1024

REQUEST_BYTES = 64 * MIB  # after decompression, and after stored turns are added
SOCKET_MESSAGE_BYTES = 50 * MIB
FRAME_BYTES = 32 * MIB  # one event of a stream, or a whole JSON answer
ANSWER_CHARACTERS = 32 * MIB
FOLDED_BYTES = 64 * MIB  # a stream's events, while they wait to become one JSON answer
ANSWER_PARTS = 10_000
ERROR_BYTES = 1 * MIB
MODEL_NAME_CHARACTERS = 512
SCHEMA_DEPTH = 100
SCHEMA_NODES = 10_000  # in one schema, once its references are inlined

REASONING_CACHE_BYTES = 32 * MIB
RESPONSE_STORE_BYTES = 128 * MIB
SMALL_CACHE_ENTRIES = 1024  # routing decisions, resting providers, hosts already logged
