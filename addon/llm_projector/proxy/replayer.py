"""A script to load after the addon: recordings stand in for every provider, and no other server can be reached."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from llm_projector.recording import exchanges
from llm_projector.recording.casting import ReplayRouter
from llm_projector.recording.player import Player


class Replayer:
    def __init__(self) -> None:
        self._player: Player | None = None
        self._playing: asyncio.Task[None] | None = None

    def load(self, loader: Loader) -> None:
        loader.add_option("projector_replay", Sequence[str], [], "A HAR file to answer from.")

    def running(self) -> None:
        """Without awaiting, which would let the proxy be taken for ready before the other addons are."""
        recordings = [exchanges.load(Path(name)) for name in ctx.options.projector_replay]
        self._player = Player([exchange for recording in recordings for exchange in recording.exchanges])
        ctx.master.addons.get("projector").runtime.shared.router = ReplayRouter(self._player)
        self._playing = asyncio.create_task(self._player.play())

    def server_connect(self, data: ServerConnectionHookData) -> None:
        if self._player is None or data.server.address != self._player.address:
            data.server.error = "llm-projector replay is offline"

    def done(self) -> None:
        if self._playing:
            self._playing.cancel()


addons = [Replayer()]
