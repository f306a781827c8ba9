"""What we changed in one exchange, and what we could not carry across."""

from dataclasses import dataclass, field

_MOST_LOSSES = 50


@dataclass(slots=True)
class Notes:
    repairs: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)

    def repaired(self, name: str) -> None:
        if name not in self.repairs:
            self.repairs.append(name)

    def lost(self, what: str) -> None:
        """`what` names a field or a kind of content, never the content itself."""
        if len(self.losses) < _MOST_LOSSES and (what := what[:80]) not in self.losses:
            self.losses.append(what)
