from dataclasses import dataclass

from llm_projector.dialects.base import Dialect
from llm_projector.model.settings import Settings


@dataclass(frozen=True, slots=True)
class Recipient:
    """The provider that a conversation is being prepared for."""

    name: str
    dialect: Dialect
    settings: Settings
    same_dialect: bool  # as the client's
    is_addressed: bool  # the client believes that it is talking to this provider, so untagged signatures are its own
    mending: bool  # false between a client and its own vendor, whose verdict on the request stands

    @property
    def takes_everything(self) -> bool:
        return self.same_dialect and self.settings.native
