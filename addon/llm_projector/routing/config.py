"""Reads providers and routes: the built-in profiles, the user's file and the command line."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, cast, get_args
from urllib.parse import SplitResult, urlsplit

from llm_projector.model.settings import DialectName
from llm_projector.routing.validation import SETTING_TYPES, ConfigError, checked_table

type Table = dict[str, Any]

_FILE_KEYS = {"providers": dict[str, Any], "routes": list[Any]}
_PROVIDER_KEYS = {
    "dialect": DialectName | list[DialectName],
    "base_url": str,
    "api_key_env": str | list[str],
    "key_optional": bool,
    "hosts": list[str],
    "dialects": dict[DialectName, Any],
    "models": dict[str, Any],
} | SETTING_TYPES
_DIALECT_KEYS = {"base_url": str} | SETTING_TYPES
_MODEL_KEYS = {"dialect": DialectName, "speaks": list[DialectName]} | SETTING_TYPES
_ROUTE_KEYS = {"model": str, "host": str, "to": str | list[str]} | SETTING_TYPES


def matches(name: str, glob: str) -> bool:
    return fnmatchcase(name.lower(), glob.lower())


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class Layer:
    """Settings, and the dialect and models that they are for."""

    settings: Table
    dialect: DialectName | None = None
    model: str = "*"
    speaks: tuple[DialectName, ...] = ()


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    dialects: tuple[DialectName, ...] = ()  # those that a route chooses among
    base_url: str = ""
    other_urls: dict[DialectName, str | None] = field(default_factory=dict)  # further dialects that it speaks
    key_variables: tuple[str, ...] = ()
    key_optional: bool = False
    hosts: tuple[str, ...] = ()
    layers: tuple[Layer, ...] = ()  # a later one wins
    is_configured: bool = False  # by the user

    def url_for(self, dialect: DialectName) -> str:
        return self.other_urls.get(dialect) or self.base_url


@dataclass(frozen=True, slots=True)
class Route:
    model: str
    to: tuple[tuple[str, str | None], ...]  # (provider, model); no model keeps the requested one
    host: str | None = None
    settings: Table = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Config:
    providers: dict[str, Provider]
    routes: tuple[Route, ...]


def load(path: Path | None, route_options: Iterable[str] = ()) -> Config:
    try:
        document = _parse(path.read_bytes()) if path else {}
        providers = _providers(document, _built_in(), is_configured=True)
        routes = [_route(table, f"routes[{n}]", providers) for n, table in enumerate(document.get("routes", ()), 1)]
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return Config(providers, (*(_route_option(option, providers) for option in route_options), *routes))


def _parse(data: bytes) -> Table:
    try:
        return checked_table(tomllib.loads(data.decode("utf-8-sig")), _FILE_KEYS, "")
    except UnicodeDecodeError as error:
        raise ConfigError(f"the file must be saved as UTF-8, and byte {error.start} is not") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"not valid TOML: {error}") from None


@cache
def _built_in() -> dict[str, Provider]:
    profiles = resources.files("llm_projector.routing").joinpath("profiles.toml").read_bytes()
    return _providers(_parse(profiles), {}, is_configured=False)


def _providers(document: Table, known: dict[str, Provider], *, is_configured: bool) -> dict[str, Provider]:
    providers: dict[str, Provider] = {}
    for written, table in document.get("providers", {}).items():
        name, where = written.lower(), f"providers.{written}"
        if name in providers or not re.fullmatch(r"[^/,=\s]+", name):
            raise ConfigError(
                f"{where!r}: a provider's name is used once, in any letter case, and has no / , = or space"
            )
        provider = _provider(known.get(name) or Provider(name), checked_table(table, _PROVIDER_KEYS, where), where)
        providers[name] = replace(provider, is_configured=is_configured)
    return providers | {name: provider for name, provider in known.items() if name not in providers}


def _provider(base: Provider, table: Table, where: str) -> Provider:
    other_urls = {} if table.keys() & {"base_url", "dialect"} else dict(base.other_urls)
    layers = [*base.layers, Layer(_settings(table))]
    for dialect, written in table.get("dialects", {}).items():
        own = checked_table(written, _DIALECT_KEYS, place := f"{where}.dialects.{dialect}")
        other_urls[dialect] = _url(own["base_url"], place) if "base_url" in own else other_urls.get(dialect)
        layers.append(Layer(_settings(own), dialect))
    for glob, written in table.get("models", {}).items():
        own = checked_table(written, _MODEL_KEYS, f'{where}.models."{glob}"')
        layers.append(Layer(_settings(own), own.get("dialect"), glob, tuple(own.get("speaks", ()))))
    if "dialect" in table:  # the user's own list is not narrowed by built-in knowledge of models
        layers[: len(base.layers)] = [replace(layer, speaks=()) for layer in base.layers]
    provider = Provider(
        base.name,
        cast(tuple[DialectName, ...], _listed(table.get("dialect", base.dialects))),
        _url(table["base_url"], where) if "base_url" in table else base.base_url,
        other_urls,
        _listed(table.get("api_key_env", base.key_variables)),
        table.get("key_optional", base.key_optional),
        (*base.hosts, *table.get("hosts", ())),
        tuple(layers),
    )
    if not provider.dialects:
        raise ConfigError(f"{where}.dialect is missing; allowed: {', '.join(get_args(DialectName))}")
    if not all(map(provider.url_for, provider.dialects)):
        raise ConfigError(f"{where}.base_url is missing; it must be an http:// or https:// URL")
    if not all(re.fullmatch(r"[A-Za-z_]\w*", variable) for variable in provider.key_variables):
        raise ConfigError(f"{where}.api_key_env must be the name of an environment variable, not the key itself")
    return provider


def _url(url: str, where: str) -> str:
    if not is_http_url(url) or urlsplit(url).username or not re.fullmatch(r"[!-~]+", url) or "#" in url:
        raise ConfigError(f"{where}.base_url must be an http:// or https:// URL, in ASCII, with no user name")
    return url


def _route(written: Any, where: str, providers: dict[str, Provider]) -> Route:
    table = checked_table(written, _ROUTE_KEYS, where)
    if not _listed(table.get("to", ())) or not (table.get("model") or table.get("host")):
        raise ConfigError(f'{where} needs `model`, a glob, and `to`: "provider/model", "provider" or a list of those')
    targets = []
    for target in _listed(table["to"]):
        name, _, model = (piece.strip() for piece in target.partition("/"))
        if name.lower() not in providers:
            raise ConfigError(
                f"{where}: `to` names the unknown provider {name!r}; allowed: {', '.join(sorted(providers))}"
            )
        targets.append((name.lower(), model or None))
    return Route(table.get("model") or "*", tuple(targets), table.get("host"), _settings(table))


def _route_option(option: str, providers: dict[str, Provider]) -> Route:
    model, _, to = option.partition("=")
    if not (model.strip() and to.strip()):
        raise ConfigError(f"projector_route {option!r} must be GLOB=provider/model, with commas between fallbacks")
    return _route({"model": model, "to": to.split(",")}, f"the route {option!r}", providers)


def _settings(table: Table) -> Table:
    return {key: value for key, value in table.items() if key in SETTING_TYPES}


def _listed(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, [value] if isinstance(value, str) else value))
