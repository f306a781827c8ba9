"""Requests, answers and reports as text for people, read by the same readers that translate them."""

from llm_projector.transcript.account import client_leg, provider_leg
from llm_projector.transcript.answers import answer, socket_event
from llm_projector.transcript.layout import page
from llm_projector.transcript.requests import request

__all__ = ["answer", "client_leg", "page", "provider_leg", "request", "socket_event"]
