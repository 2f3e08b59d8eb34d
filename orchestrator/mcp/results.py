"""Convert MCP results to text and images for the model."""

import base64
import json
import zlib

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.messages import Image, Json
from orchestrator.tools.definition import ToolResult
from orchestrator.workspace.images import prepare_image

MAX_IMAGE_COUNT = 8
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def to_tool_result(result: Json, max_image_mb: float) -> ToolResult:
    texts: list[str] = []
    images: list[Image] = []
    for block in result["content"]:
        part = block.get("resource", block)
        mime, encoded = part.get("mimeType", "data"), part.get("data") or part.get("blob") or ""
        if "text" in part:
            texts.append(f"[{part['uri']}]\n{part['text']}" if "uri" in part else part["text"])
        elif block["type"] == "resource_link":
            texts.append(f"[resource {part['uri']}] {part.get('description') or part['name']}")
        elif mime.startswith("image/") and len(images) < MAX_IMAGE_COUNT:
            try:
                image, size = _decode_image(encoded, max_image_mb)
            except (ToolError, ValueError) as error:
                texts.append(f"[image left out: {error}]")
            else:
                images.append(image)
                texts.append(f"[image, {size}]")
        else:
            texts.append(f"[{part.get('uri', block['type'])} left out: {mime}, {len(encoded) * 3 // 4:,} bytes]")
    structured = result.get("structuredContent")
    if structured is not None and not any(_is_duplicate_text(text, structured) for text in texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return ToolResult("\n".join(texts), is_error=result.get("isError", False), images=tuple(images))


def _is_duplicate_text(text: str, structured: object) -> bool:
    """Return whether `text` duplicates `structured`, or the value of its only key."""
    equivalents = (
        [structured, *structured.values()] if isinstance(structured, dict) and len(structured) == 1 else [structured]
    )
    try:
        return text in equivalents or json.loads(text) in equivalents
    except (ValueError, RecursionError):
        return False


def _decode_image(encoded: str, max_megabytes: float) -> tuple[Image, str]:
    return prepare_image(_drop_corrupt_png_chunks(base64.b64decode(encoded)), "It", max_megabytes)


def _drop_corrupt_png_chunks(data: bytes) -> bytes:
    """Drop ancillary PNG chunks with a bad CRC, which Pillow rejects. The reference server's image has one."""
    if not data.startswith(PNG_SIGNATURE):
        return data
    chunks, start = [PNG_SIGNATURE], len(PNG_SIGNATURE)
    while start < len(data):
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        start += len(chunk)
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]:
            chunks.append(chunk)
    return b"".join(chunks)
