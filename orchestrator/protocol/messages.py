"""A conversation, independent of any server's wire format. These structs are also the stored form."""

from typing import Any, Literal

from msgspec import Struct

Json = dict[str, Any]
ToolStatus = Literal["completed", "refused", "interrupted", "not_run"]
"""A call that failed is "completed", with `is_error` set."""


class Record(Struct, frozen=True, omit_defaults=True):
    """Immutable, and compact when stored."""


class Usage(Record, frozen=True, omit_defaults=False):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """In dollars, where that is known."""

    @classmethod
    def of(cls, *counts: object, cost: object = None) -> "Usage":
        """From whatever a server put in those places."""
        numbers = [count if isinstance(count, int) else 0 for count in (*counts, 0, 0, 0, 0)]
        return cls(numbers[0], numbers[1], numbers[2], numbers[3], cost if isinstance(cost, int | float) else None)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.cost if other.cost is None else other.cost + (self.cost or 0),
        )


class Image(Record, frozen=True):
    mime: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.base64}"


class ToolCall(Record, frozen=True):
    id: str
    name: str
    arguments: str
    """Exactly as the model wrote them, so possibly not valid JSON."""
    echo: Json = {}
    """Vendor fields to send back with this call."""


class UserMessage(Record, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()
    note: bool = False
    """Written by the program for the model, not typed by the user."""
    kind: Literal["attachment", "mcp_summary", "summary"] | None = None
    """For the notes that the program must recognize later."""
    label: str = ""
    """An attachment's name."""


class AssistantMessage(Record, frozen=True, tag="assistant"):
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "length", "interrupted"] = "stop"
    model: str = ""
    usage: Usage | None = None
    echo: Json = {}
    """Vendor fields to send back, only to the model that wrote them."""


class ToolMessage(Record, frozen=True, tag="tool"):
    call_id: str
    name: str
    text: str
    """What the model reads."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    summary: str = ""
    """The outcome in a few words, for the screen."""
    diff: str = ""
    """A unified diff of what changed, for the screen."""
    seen: dict[str, str] = {}
    """Files whose content the model now knows: absolute path to digest."""
    status: ToolStatus = "completed"
    exit_code: int | None = None
    """Of a command that has exited."""
    spill_path: str = ""
    """The file that holds the whole output, if `text` is truncated."""


Message = UserMessage | AssistantMessage | ToolMessage
