"""Ids of our own making. They carry a mark, so that we know them when a client sends them back."""

import hashlib
import re
import secrets

_MINTED = re.compile(r"[a-z]+[_-]lp[0-9a-f]{20}(_\d+)?")


def token() -> str:
    return "lp" + secrets.token_hex(10)


def numbered(number: int) -> str:
    """A token that is the same on every turn."""
    return f"lp{number:020x}"


def is_minted(identifier: object) -> bool:
    return isinstance(identifier, str) and _MINTED.fullmatch(identifier) is not None


def digest(text: str, length: int) -> str:
    """The same on every turn and in every process."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]
