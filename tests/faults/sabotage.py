"""A mitmproxy script that plants two bugs in the addon, and a resolver that knows no name."""

import socket

from llm_projector.exchange import upstream
from llm_projector.model.answer import Answer

prepare, say, resolve = upstream.prepare, Answer.say, socket.getaddrinfo


def prepare_or_trip(asked, *rest, **options):
    if asked.model.endswith("-trip"):
        raise RuntimeError(f"this quotes the prompt: {asked.source}")
    return prepare(asked, *rest, **options)


def say_or_trip(answer, kind, text):
    if text == "later":
        raise RuntimeError
    say(answer, kind, text)


def resolve_only_loopback(host, *rest, **options):
    if host != "127.0.0.1":
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return resolve(host, *rest, **options)


upstream.prepare, Answer.say, socket.getaddrinfo = prepare_or_trip, say_or_trip, resolve_only_loopback
