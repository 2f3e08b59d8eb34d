"""What a front end submits: text, images and attachments."""

from msgspec import Struct

from orchestrator.protocol.messages import Image, UserMessage
from orchestrator.protocol.text import well_formed

ATTACHMENT_PREFIX = "The user attached "


class Attachment(Struct, frozen=True):
    name: str
    text: str | None = None
    """None for an attachment that has only images."""
    images: tuple[Image, ...] = ()

    def to_message(self) -> UserMessage:
        text = f"{ATTACHMENT_PREFIX}{self.name}" + ("." if self.text is None else f":\n{self.text}")
        return UserMessage(well_formed(text), self.images, note=True, kind="attachment", label=well_formed(self.name))


class Prompt(Struct, frozen=True):
    text: str
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    is_note: bool = False
    """Whether the program wrote it, and not the user."""

    def to_messages(self) -> list[UserMessage]:
        """Return a note for each attachment, and then the prompt's own message."""
        return [*(each.to_message() for each in self.attachments), UserMessage(self.text, self.images, self.is_note)]
