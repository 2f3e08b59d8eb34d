"""Convert ACP content blocks to a `Prompt`."""

import base64
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.messages import Image
from orchestrator.protocol.prompts import Attachment, Prompt
from orchestrator.protocol.text import truncate_middle
from orchestrator.runtime.controller import SessionController
from orchestrator.workspace.images import prepare_image

MAX_ATTACHMENT_CHARS = 50_000

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


async def authorize_attachments(blocks: Sequence[Block], controller: SessionController) -> None:
    """Apply the secret and deny rules to `blocks`. Other files need no approval, even outside the workspace."""
    uris = [block.resource.uri for block in blocks if isinstance(block, schema.EmbeddedResourceContentBlock)]
    uris += [block.uri for block in blocks if isinstance(block, schema.ImageContentBlock) and block.uri]
    for uri in dict.fromkeys(uris):
        # Check the path for every URI scheme, because remote editors use custom schemes.
        await controller.authorize_attachment(_format_uri(uri, controller), url2pathname(urlsplit(uri).path))


def read_prompt(blocks: Sequence[Block], controller: SessionController) -> Prompt:
    """Build a `Prompt` from `blocks`, with an @-mention in its text for each resource."""
    text_parts, images, attachments = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                text_parts.append(block.text)
            case schema.ImageContentBlock():
                images.append(_decode_image(block.data, controller))
            case schema.ResourceContentBlock():
                text_parts.append(f"@{_format_uri(block.uri, controller)}")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                text_parts.append(f"@{(name := _format_uri(resource.uri, controller))}")
                if isinstance(resource, schema.TextResourceContents):
                    text = truncate_middle(
                        redact_credentials(resource.text, controller.settings.secrets), MAX_ATTACHMENT_CHARS
                    )
                    attachments.append(Attachment(name, text))
                elif (resource.mime_type or "").startswith("image/"):
                    images.append(_decode_image(resource.blob, controller))
            case _:
                raise UsageError("Audio is not supported. Send text, images or files.")
    text = _join_with_spaces(text_parts)
    if not text.strip() and not images:
        raise UsageError("The prompt is empty.")
    return Prompt(text if text.strip() else "See the picture.", tuple(images), tuple(attachments))


def _join_with_spaces(fragments: Sequence[str]) -> str:
    """Join `fragments`, adding a space where none separates them. Editors split the text at each mention."""
    parts: list[str] = []
    for fragment in filter(None, fragments):
        needs_space = parts and not parts[-1][-1].isspace() and not fragment[0].isspace()
        parts.append(f" {fragment}" if needs_space else fragment)
    return "".join(parts)


def _resolve_file_uri(uri: str, controller: SessionController) -> Path | None:
    try:
        parts = urlsplit(uri)
        return controller.workspace.resolve(url2pathname(parts.path)) if parts.scheme == "file" else None
    except ValueError as error:
        raise UsageError(f"The attachment {uri!r} is not a valid URI: {error}.") from None


def _format_uri(uri: str, controller: SessionController) -> str:
    """Format a file URI as a tool path plus its selection fragment. Return other URIs unchanged."""
    _, separator, selection = uri.partition("#")
    return (
        controller.workspace.format_path(file) + separator + selection
        if (file := _resolve_file_uri(uri, controller))
        else uri
    )


def _decode_image(encoded: str, controller: SessionController) -> Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise UsageError("The attached image is not valid base64.") from None
    return prepare_image(data, "The attachment", controller.settings.max_image_mb)[0]
