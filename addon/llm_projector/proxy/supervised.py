"""The addon's link to the `llm-projector` command that started it."""

import json
import logging
import os
import sys
import threading
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader

from llm_projector.exchange.report import Report
from llm_projector.exchange.shared import Shared


class Supervised:
    def __init__(self, shared: Shared) -> None:
        self._log_report, shared.on_report = shared.on_report, self._on_report

    def load(self, loader: Loader) -> None:
        loader.add_option("projector_ready_file", str, "", "Written once the proxy listens, with its ports.")
        loader.add_option("projector_reports_file", str, "", "Gets one line of JSON for each exchange.")

    def running(self) -> None:
        if ctx.options.termlog_verbosity != "debug":  # or four lines about connections surround each of ours
            logging.getLogger("mitmproxy.proxy.server").setLevel(logging.WARNING)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        ports = [server.listen_addrs[0][1] for server in ctx.master.addons.get("proxyserver").servers]
        ready = Path(ctx.options.projector_ready_file)
        draft = ready.with_suffix(".draft")
        draft.write_text(json.dumps({"ports": ports, "web_url": getattr(ctx.master, "web_url", None)}))
        draft.replace(ready)

    def _on_report(self, report: Report) -> None:
        self._log_report(report)
        if path := ctx.options.projector_reports_file:
            try:
                with open(path, "a") as file:
                    print(json.dumps(report.as_data()), file=file)
            except OSError as error:  # totals are not worth an exchange
                logging.warning("llm-projector cannot count this exchange: %s", error)


def _end_with_parent() -> None:
    """Standard input is a pipe that only the parent holds, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    ctx.master.shutdown()
