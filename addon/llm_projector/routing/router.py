"""Decides which providers serve a request, in which dialect and under which settings."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from llm_projector import limits
from llm_projector.model.settings import DialectName, Settings
from llm_projector.routing.config import Config, Layer, Provider, Route, Table, matches, port_of

# A host that no profile knows is taken at its word: it gets what the client sent.
_UNKNOWN_HOST = (Layer({"native": True, "websocket": True}),)


@dataclass(frozen=True, slots=True)
class Target:
    provider: Provider
    model: str
    dialect: DialectName
    settings: Settings
    route: Route | None  # None: the request goes where the client sent it

    @property
    def base_url(self) -> str:
        return self.provider.url_for(self.dialect)

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"


class Router:
    def __init__(self, config: Config) -> None:
        self.config = config
        remembered = lru_cache(limits.SMALL_CACHE_ENTRIES)
        self.targets = remembered(self._targets)
        self.provider_at = remembered(self._provider_at)
        self.provider_under = remembered(self._provider_under)

    def routes_at(self, host: str) -> list[Route]:
        return [route for route in self.config.routes if route.host is None or matches(host, route.host)]

    def route_for(self, host: str, model: str) -> Route | None:
        return next((route for route in self.routes_at(host) if matches(model, route.model)), None)

    def catch_all(self, host: str) -> Route | None:
        """Under a `*` route, nothing may reach the vendor that the client addresses."""
        return next((route for route in self.routes_at(host) if route.model == "*"), None)

    def names(self, host: str) -> bool:
        """Whether a profile or a route names the host, which makes its HTTPS ours to open."""
        return self.provider_at(host) is not None or any(route.host for route in self.routes_at(host))

    def _provider_at(self, host: str) -> Provider | None:
        providers = self.config.providers.values()
        listed = (provider for provider in providers if any(matches(host, glob) for glob in provider.hosts))
        at_its_url = (provider for provider in providers if host.lower() in _remote_hosts(provider))
        return next(listed, None) or next(at_its_url, None)

    def _provider_under(self, host: str, port: int, path: str) -> Provider | None:
        """The user's own provider whose base_url this is, which tells apart those that share a host."""
        found = [
            (len(base.path), provider)
            for provider in self.config.providers.values()
            if provider.is_configured
            for base in map(urlsplit, map(provider.url_for, provider.dialects))
            if (base.hostname, port_of(base)) == (host.lower(), port) and path.startswith(base.path.rstrip("/") + "/")
        ]
        return max(found, key=lambda each: each[0])[1] if found else None

    def _targets(self, host: str, client: DialectName, model: str) -> tuple[Target, ...]:
        if route := self.route_for(host, model):
            providers = self.config.providers
            return tuple(_routed(providers[name], renamed or model, client, route) for name, renamed in route.to)
        return (self.direct(host, client, model),)

    def direct(self, host: str, client: DialectName, model: str, provider: Provider | None = None) -> Target:
        provider = provider or self.provider_at(host) or Provider(host, (client,), layers=_UNKNOWN_HOST)
        dialect = client if client in provider.dialects or client in provider.other_urls else provider.dialects[0]
        return Target(provider, model, dialect, _settings(provider, dialect, model, {}), None)


def _remote_hosts(provider: Provider) -> set[str | None]:
    """A local host serves many programs, so its name alone does not make it one provider's."""
    hosts = {urlsplit(provider.url_for(dialect)).hostname for dialect in provider.dialects}
    return hosts - {"localhost", "127.0.0.1", "::1"}


def _routed(provider: Provider, model: str, client: DialectName, route: Route) -> Target:
    narrowed = [layer.speaks for layer in provider.layers if layer.speaks and matches(model, layer.model)]
    spoken = [dialect for dialect in provider.dialects if not narrowed or dialect in narrowed[-1]] or provider.dialects
    dialect = client if client in spoken else spoken[0]
    return Target(provider, model, dialect, _settings(provider, dialect, model, route.settings), route)


def _settings(provider: Provider, dialect: DialectName, model: str, on_route: Table) -> Settings:
    merged: Table = {}
    layers = [layer for layer in provider.layers if layer.dialect in (None, dialect) and matches(model, layer.model)]
    for table in (*(layer.settings for layer in layers), on_route):
        for key, value in table.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return Settings(**merged)
