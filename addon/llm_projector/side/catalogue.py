"""The models that a routed client can ask for, as far as the configuration tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from llm_projector.model.settings import Settings
from llm_projector.routing.config import Route
from llm_projector.routing.router import Target
from llm_projector.side.call import SideCall

UNKNOWN_DATE = "1970-01-01T00:00:00Z"

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class Offer:
    name: str  # what the client asks for
    targets: tuple[Target, ...]

    @property
    def title(self) -> str:
        return str(self.targets[0])

    @property
    def settings(self) -> Settings:
        return self.targets[0].settings

    @property
    def context_window(self) -> int | None:
        """The smallest along the route, so that a conversation still fits after a fallback."""
        return min(filter(None, (target.settings.context_window for target in self.targets)), default=None)

    @property
    def can_think(self) -> bool:
        return self.settings.thinking != "none" or self.settings.thinks != "on_request"


def offer(call: SideCall, name: str) -> Offer:
    return Offer(name, call.targets(name))


def offers(call: SideCall, prefix: str = "") -> list[Offer]:
    """A name or more for each route. `prefix` goes before the names that a `*` route leaves us free to choose."""
    router = call.shared.router
    names = [
        name
        for route in router.routes_at(call.host)
        for name in _names(call, route, prefix)
        if router.route_for(call.host, name) is route
    ]
    return [offer(call, name) for name in dict.fromkeys(names)]


def fixed_start(route: Route) -> str:
    return _WILDCARD.split(route.model)[0]


def _names(call: SideCall, route: Route, prefix: str) -> Iterator[str]:
    """`claude-*` to deepseek-v4-pro is listed as claude-deepseek-v4-pro."""
    provider, model = route.to[0]
    if not _WILDCARD.search(route.model):
        yield route.model
    elif model is None:
        layers = call.shared.router.config.providers[provider].layers
        yield from (layer.model for layer in layers if not _WILDCARD.search(layer.model))
    else:
        fitted = route.model.replace("*", model, 1).replace("*", "")
        choices = (model if model.startswith(prefix) else prefix + model, model, fitted)
        yield next((name for name in choices if call.shared.router.route_for(call.host, name) is route), fitted)
