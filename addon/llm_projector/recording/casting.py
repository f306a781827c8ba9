"""Routes each request to the providers that once answered its model, set up as they were."""

from dataclasses import asdict, replace

from llm_projector.model.settings import DialectName
from llm_projector.recording.exchanges import Recorded, Speaker
from llm_projector.recording.player import Player
from llm_projector.routing import config
from llm_projector.routing.config import Config, Provider, Route
from llm_projector.routing.router import Router, Target
from llm_projector.wire.jsonio import Json

_FOR_MATCHING = {"system_messages": "keep"}  # as user text, they would be taken for the prompt
_FOR_STALLS = {"first_byte_timeout": 1, "idle_timeout": 1}  # a recording plays at once, so no silence will end
_ONLY_IN_REQUESTS = ("headers", "extra_body")  # which may hold credentials


def numbered_model(number: int) -> str:
    """The name under which an exchange is served whatever the prompt."""
    return f"recorded-{number}"


def changed_settings(target: Target) -> Json:
    """What a replay needs besides the provider's built-in profile."""
    built_in = asdict(_target(Speaker(target.provider.name, target.model, target.dialect, {}), "", {}).settings)
    settings = asdict(target.settings).items()
    return {name: value for name, value in settings if value != built_in[name] and name not in _ONLY_IN_REQUESTS}


class ReplayRouter(Router):
    def __init__(self, player: Player) -> None:
        self._player = player
        self._numbers = {numbered_model(number): number for number in range(1, len(player.exchanges) + 1)}
        self._stalling = [take.speaker for each in player.exchanges for take in each.takes if take.ending == "stall"]
        first = self._played(player.exchanges[0].takes[-1].speaker, None)
        everything = Route("*", ((first.provider.name, first.model),), host="*")  # side calls are answered locally
        super().__init__(Config(config.load(None).providers | {first.provider.name: first.provider}, (everything,)))

    def _targets(self, host: str, client: DialectName, model: str) -> tuple[Target, ...]:
        exchanges = self._player.exchanges
        if number := self._numbers.get(model):
            return tuple(self._played(take.speaker, number) for take in exchanges[number - 1].takes)
        of_model = [exchange for exchange in exchanges if exchange.model == model]
        closest = [exchange for exchange in of_model if exchange.dialect == client] or of_model or exchanges
        return tuple(self._played(speaker, None) for speaker in _in_fallback_order(closest))

    def _played(self, speaker: Speaker, number: int | None) -> Target:
        clocks = _FOR_STALLS if speaker in self._stalling else {}
        return _target(speaker, self._player.base_url(speaker, number), _FOR_MATCHING | clocks)


def _in_fallback_order(exchanges: list[Recorded]) -> list[Speaker]:
    """The longest run of attempts, in which a provider comes once for each of its keys, and then all the others."""
    speakers = [take.speaker for take in max(exchanges, key=lambda exchange: len(exchange.takes)).takes]
    for exchange in exchanges:
        speakers += [take.speaker for take in exchange.takes if take.speaker not in speakers]
    return speakers


def _target(speaker: Speaker, base_url: str, more_settings: Json) -> Target:
    name = speaker.provider
    profile = config.load(None).providers.get(name) or Provider(name)
    provider = replace(profile, dialects=(speaker.dialect,), base_url=base_url, other_urls={}, key_variables=())
    route = Route("*", ((name, speaker.model),), settings=speaker.settings | more_settings)
    return Router(Config({name: provider}, (route,))).targets("", speaker.dialect, speaker.model)[0]
