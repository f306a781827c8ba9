"""A build hook that makes `mitmdump -s addon` work in a checkout. Built wheels get nothing from it."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ScriptFolderHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            files = ("llm_projector_script_folder.pth", "llm_projector_script_folder.py")
            build_data["force_include_editable"] = {str(Path(self.root, "hatch", name)): name for name in files}
