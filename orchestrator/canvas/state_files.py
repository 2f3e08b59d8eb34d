"""The canvas's state that survives a restart, as JSON files in the workspace's state directory."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from orchestrator.config.settings import Effort
from orchestrator.protocol.errors import describe_error
from orchestrator.protocol.prompts import Attachment, Prompt
from orchestrator.protocol.text import mask_secrets
from orchestrator.workspace.writes import write_atomically

DIRECTORY = "canvas/v1"
MAX_DRAFT_COUNT = 500
T = TypeVar("T", bound=Struct)


class Selection(Struct):
    team_id: str = ""
    team_name: str | None = None
    """The open team's last known name, or None until the team is stored."""
    latest_run_id: str = ""


class ChatRecord(Struct):
    """What a chat shows besides its transcript."""

    model: str | None = None
    provider: str = ""
    """The provider that `model` named when it was chosen, if any."""
    effort: Effort | None = None
    configured_model: str | None = None
    """The model in the settings when `model` was chosen. A later change to the settings takes precedence."""
    attachments: list[Attachment] = []
    """The files that the next message will carry."""
    undelivered: list[Prompt] = []
    """The submitted prompts that are not in the transcript yet."""
    returned_texts: dict[str, str] = {}
    """The texts, by id, that a tab has yet to move into its composer."""
    errors: list[tuple[int, str]] = []
    """Each error, with the number of messages that precede it."""
    start_error: str = ""
    """Why the last message did not start a turn."""
    run_ids: dict[str, str] = {}
    """The run that each tool call started, by call id."""


class Drafts(Struct):
    fields: dict[str, str] = {}
    """Each unsubmitted form field, encoded by the page, oldest first."""

    def update_fields(self, changes: dict[str, str | None]) -> None:
        unchanged = {key: value for key, value in self.fields.items() if key not in changes}
        self.fields = dict([(key, value) for key, value in (unchanged | changes).items() if value][-MAX_DRAFT_COUNT:])


class StateFile(Generic[T]):
    def __init__(
        self, path: Path, value_type: type[T], warn: Callable[[str], None], get_secrets: Callable[[], Iterable[str]]
    ) -> None:
        self._path, self._warn, self._get_secrets = path, warn, get_secrets
        self.value = value_type()
        try:
            self.value = msgspec.json.decode(path.read_bytes(), type=value_type)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, msgspec.DecodeError) as error:
            warn(f"The canvas's saved state in {path} is ignored: {describe_error(error)}")
        self._saved_value = deepcopy(self.value)

    def save_changes(self) -> None:
        if self.value != self._saved_value:
            try:
                text = mask_secrets(msgspec.json.encode(self.value).decode(), self._get_secrets())
                write_atomically(self._path, text.encode(), private=True)
                self._saved_value = deepcopy(self.value)
            except (OSError, UnicodeError) as error:
                self._warn(f"The canvas's state cannot be saved for a restart: {describe_error(error)}")
