"""Bytes to values and back: JSON, stream framing and compression. Nothing here knows a dialect."""
