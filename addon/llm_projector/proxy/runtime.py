from collections.abc import Callable
from dataclasses import dataclass, field

from mitmproxy.net.server_spec import ServerSpec

from llm_projector.exchange.shared import Shared
from llm_projector.proxy.vault import Vault


@dataclass(slots=True)
class Runtime:
    """What the addon shares with the layers that it installs."""

    shared: Shared
    vault: Vault = field(default_factory=Vault)
    is_watched: bool = False  # a view, a file or another addon wants bodies and both legs
    via: Callable[[str, bool], ServerSpec | None] | None = None  # picks the upstream proxy for (host, tls)
