"""REPL preferences that persist between launches."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.config.json_files import read_json, write_json
from orchestrator.config.settings import Profile
from orchestrator.protocol.messages import Json
from orchestrator.workspace.paths import get_user_directory


class Preferences(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    workspace: str | None = None
    model: str | None = None
    model_endpoint: str | None = None
    """The endpoint on which `model` was selected. `model` is ignored for other endpoints."""
    profile: Profile | None = None
    yolo: bool = False
    verbose: bool = False
    confirm_edits: bool = True
    watch_enabled: bool = False
    watch_mode: Literal["auto", "batch"] = "batch"
    fetch_embedding_model: bool | None = None
    """None until the user has been prompted."""
    last_session_name: str | None = None

    def get_settings(self, api_base: str | None) -> Json:
        model = self.model if self.model_endpoint in (None, api_base) else None
        return {key: value for key, value in {"model": model, "profile": self.profile}.items() if value}


def load_preferences() -> Preferences:
    path = get_user_directory() / "preferences.json"
    return read_json(path, Preferences) if path.exists() else Preferences()


def update_preferences(**changes: object) -> None:
    write_json(get_user_directory() / "preferences.json", replace(load_preferences(), **changes))
