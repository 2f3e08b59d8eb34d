"""Parse a response body, which is server-sent events, JSON lines or a single document, into JSON payloads."""

import json
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

import msgspec

from orchestrator.protocol.advice import Advice
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.messages import Json

DONE: Json = {}
"""Sentinel for the `[DONE]` event that ends a stream. Compare by identity."""

MAX_BODY_BYTES = 256 * 2**20
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_LENIENT_DECODER = json.JSONDecoder(strict=False)


async def parse_payloads(chunks: AsyncIterable[bytes]) -> AsyncIterator[Json]:
    """Yield each JSON payload. Parsing is lenient: servers send wrong content types and omit SSE blank lines."""
    event_lines: list[bytes] = []  # The data of an event whose first line is an incomplete object.
    other_lines: list[bytes] = []
    has_events = False
    async for line in _split_lines(chunks):
        if not (line or event_lines):
            continue
        is_data, data = line.startswith(b"data:"), line.removeprefix(b"data:").strip()
        if event_lines and (not line.strip() or data == b"[DONE]"):
            for each in _parse_event(event_lines):
                has_events = True
                yield each
            event_lines = []
        if not data or line.startswith(_OTHER_FIELDS) or (is_data and data.startswith(b":")):
            continue
        if event_lines:
            event_lines.append(data)
        elif not is_data:
            is_json_line = line.startswith(b"{") and (has_events or not other_lines)
            if is_json_line and (payload := _parse_json_object([line])) is not None:
                has_events = True
                yield payload
            else:
                other_lines.append(line)
        elif (payload := DONE if data == b"[DONE]" else _parse_json_object([data])) is not None:
            has_events = True
            yield payload
        elif data.startswith(b"{"):
            event_lines.append(data)
    for each in _parse_event(event_lines):
        yield each
    if (payload := _parse_json_object(other_lines)) is not None:
        yield payload
    elif other_lines and not has_events and not other_lines[0].lstrip().startswith(b"{"):
        excerpt = b" ".join(other_lines[:5])[:120].decode(errors="replace")
        raise ModelError(f"The response is not from a model API. {Advice.CHECK_ADDRESS} It sent: {excerpt}")


def _parse_event(lines: list[bytes]) -> list[Json]:
    """Parse `lines` as one payload, or else as one payload each, skipping those that are not JSON objects."""
    if (payload := _parse_json_object(lines)) is not None:
        return [payload]
    return [payload for line in lines if (payload := _parse_json_object([line])) is not None]


def _parse_json_object(lines: list[bytes]) -> Json | None:
    if not lines:
        return None
    try:
        payload = _decode_json(b"\n".join(lines))
    except (ValueError, RecursionError):
        return None
    return payload if isinstance(payload, dict) else None


def _decode_json(data: bytes) -> object:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Several times slower, but it accepts raw control characters, lone surrogates and NaN.
        return _LENIENT_DECODER.decode(data.removeprefix(BOM_UTF8).decode(errors="replace"))


async def _split_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Split `chunks` on LF only. Unicode line separators such as U+2028 are content."""
    buffer, size = bytearray(), 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise ModelError(f"The server's reply is over the limit of {MAX_BODY_BYTES // 2**20} MB.")
        buffer += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(buffer).split(b"\n")
            buffer[:] = rest
            for line in lines:
                yield line
    yield bytes(buffer)
