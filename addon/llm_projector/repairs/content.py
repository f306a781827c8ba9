"""Which parts of a history may reach a provider, and what stands in for the others."""

import base64
import binascii
from dataclasses import replace

from llm_projector.model.conversation import (
    Call,
    Media,
    Message,
    Native,
    Part,
    Reasoning,
    Result,
    Seal,
    Text,
    placeholder,
)
from llm_projector.model.notes import Notes
from llm_projector.repairs.recipient import Recipient

_TEXT_TYPES = ("text/", "application/json", "application/xml")


class Content:
    def __init__(self, recipient: Recipient, notes: Notes, *, without_reasoning: bool) -> None:
        self._to = recipient
        self._notes = notes
        self._without_reasoning = without_reasoning

    def carried(self, messages: list[Message]) -> list[Message]:
        carried = []
        for message in messages:
            parts = self._parts(message.parts, from_user=message.role == "user")
            if parts is not message.parts:
                message = Message(message.role, parts, [] if message.source == [] else None)
            if parts or (
                self._to.same_dialect and message.source and (message.role == "system" or not self._to.mending)
            ):
                carried.append(message)
        return carried

    def _parts(self, parts: list[Part], *, from_user: bool, in_result: bool = False) -> list[Part]:
        """The same list if every part can go as it is."""
        kept: list[Part] | None = None
        for index, part in enumerate(parts):
            new: Part | None
            if type(part) is Text:
                blank = not part.text or part.text.isspace()
                new = None if blank and self._to.mending and not in_result else part
            elif type(part) is Call or (type(part) is Result and len(part.parts) == 1 and type(part.parts[0]) is Text):
                new = part
            elif type(part) is Result:
                inner = self._parts(part.parts, from_user=True, in_result=True)
                new = part if inner is part.parts else replace(part, parts=inner, source=None)
            elif type(part) is Reasoning:
                new = None if from_user else self._reasoning(part)
            elif type(part) is Media:
                new = self._media(part, from_user=from_user)
            else:
                new = self._native(part) if type(part) is Native else part
            if kept is None and new is not part:
                kept = parts[:index]
            if kept is not None and new is not None:
                kept.append(new)
        return parts if kept is None else kept

    def _reasoning(self, part: Reasoning) -> Reasoning | None:
        to, seal = self._to, part.seal
        policy = to.settings.replay_reasoning
        if not to.mending and (seal is None or seal.issuer is None):
            return part
        if policy == "never" or self._without_reasoning:
            return None
        wants_proof = to.dialect.needs_signed_reasoning(to.settings)
        is_checked = wants_proof and to.settings.native  # other servers of the dialect may not sign at all
        if seal is None:
            as_it_came = to.same_dialect and not (is_checked if to.is_addressed else wants_proof)
            return part if as_it_came or (policy == "required" and part.text) else self._foreign()
        if seal.issuer != to.name and not (seal.issuer is None and to.is_addressed):
            return self._foreign()
        if seal.dialect != to.dialect.name:  # the proof means nothing in the issuer's other dialects
            keeps_text = part.text and (policy == "required" or not wants_proof)
            return Reasoning(part.text, Seal(seal.issuer, to.dialect.name, {})) if keeps_text else None
        return part if seal.proof or (part.text and not is_checked) else None

    def _foreign(self) -> Reasoning | None:
        self._notes.repaired("foreign_reasoning")
        return None

    def _media(self, media: Media, *, from_user: bool) -> Part:
        to, settings = self._to, self._to.settings
        wanted = {"image": settings.images, "document": settings.documents}.get(media.kind, settings.audio)
        if not to.mending or (wanted and (to.same_dialect or (from_user and to.dialect.takes_media(media)))):
            return media
        if (text := _as_text(media)) is not None:
            return Text(f"{media.name}:\n{text}" if media.name else text)
        self._notes.lost(media.kind)
        return placeholder(" ".join(filter(None, (media.kind, media.name, media.url))))

    def _native(self, part: Native) -> Part | None:
        if self._to.takes_everything or (self._to.same_dialect and not part.vendor_only):
            return part
        if part.is_loss:
            self._notes.lost(part.kind)
        return Text(part.text) if part.text else None


def _as_text(media: Media) -> str | None:
    if media.data is None or not media.media_type.startswith(_TEXT_TYPES):
        return None
    try:
        return base64.b64decode(media.data).decode()
    except (binascii.Error, ValueError):
        return None
