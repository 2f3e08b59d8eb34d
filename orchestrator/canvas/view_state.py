"""Per-tab view state. It is encoded in the URL, so a reload or a link restores it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlencode

import msgspec
from msgspec.structs import asdict, replace


class View(msgspec.Struct, frozen=True, kw_only=True):
    pane: Literal["chat", "work", "graph"] = "chat"
    run: str = ""
    node: str = ""
    call: int = 0
    """The sub-agent call of `run` and `node` whose chat is shown, or 0 for the designer's chat."""
    dialog: Literal["", "teams", "settings", "file"] = ""
    file: str = ""
    pages: int = 1

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> "View":
        with suppress(msgspec.ValidationError):
            return msgspec.convert(dict(query), cls, strict=False)
        return cls()

    @property
    def chat_id(self) -> str:
        """The key of the open chat. Empty for the designer's."""
        return f"{self.run}/{self.call}" if self.call else ""

    def build_url(self, **changes: Any) -> str:
        """Return this view's URL with `changes`. Close the dialog by default, and reset `pages` on navigation."""
        pages = self.pages if changes.keys() <= {"dialog", "file"} else 1
        changed, defaults = (
            asdict(replace(self, **{"dialog": "", "file": "", "pages": pages} | changes)),
            asdict(View()),
        )
        return "?" + urlencode({name: value for name, value in changed.items() if value != defaults[name]})
