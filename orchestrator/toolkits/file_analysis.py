"""Tools that query JSON, compare files and estimate tokens, without returning whole files to the model."""

import json
import re
from itertools import islice
from typing import Any

from orchestrator.editing.diffs import format_unified_diff
from orchestrator.protocol.effects import Read
from orchestrator.protocol.errors import ToolError, format_suggestion
from orchestrator.protocol.text import (
    CHARACTERS_PER_TOKEN,
    estimate_tokens,
    format_count,
    mask_secrets,
    replace_surrogates,
    truncate_middle,
)
from orchestrator.toolkits.bounded_list import BoundedList
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.paths import compute_digest
from orchestrator.workspace.text import (
    MAX_LOADED_BYTES,
    TextFile,
    get_encoding_note,
    is_binary,
    read_head,
    read_limited_bytes,
    require_text,
    resolve_existing_file,
    to_display_text,
)


@tool(effects=lambda path: [Read(path)])
def read_json(ctx: ToolContext, path: str, key_path: str = "") -> ToolResult:
    """Read a JSON file, or one value in it.

    Args:
        key_path: Like scripts.test or items[0].name
    """
    file = resolve_existing_file(ctx.workspace, path)
    source = TextFile(read_limited_bytes(file, path), path)
    try:
        value = _resolve_key_path(
            json.loads(mask_secrets(to_display_text(source.text), ctx.settings.secrets)), key_path
        )
        chunks = json.JSONEncoder(indent=1, ensure_ascii=False).iterencode(value)
        output = replace_surrogates("".join(islice(chunks, ctx.output_limit + 1)))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not valid JSON: {error}. Use read_file to see it.") from None
    output += get_encoding_note(source.text)
    if len(output) <= ctx.output_limit:
        return ToolResult(
            output, summary=_describe_value(value), seen={} if key_path else {str(file): compute_digest(source.data)}
        )
    if not isinstance(value, dict | list):
        return ToolResult(
            truncate_middle(output, ctx.output_limit, "Use search_files."), summary=_describe_value(value)
        )
    listing = BoundedList(ctx.output_limit)
    members = value.items() if isinstance(value, dict) else enumerate(value)
    all(listing.add_row(replace_surrogates(f"{str(key)[:200]}: {_describe_value(member)}")) for key, member in members)
    note = f"This {_describe_value(value)} is too large to show, so these are its members. Choose one with key_path."
    return ToolResult(listing.format_text("", "The others can be chosen too.", note), summary=_describe_value(value))


@tool(effects=lambda file_a, file_b: [Read(file_a), Read(file_b)])
def diff_files(ctx: ToolContext, file_a: str, file_b: str) -> ToolResult:
    """Show how two files differ, as a unified diff."""
    first, second = (read_limited_bytes(resolve_existing_file(ctx.workspace, path), path) for path in (file_a, file_b))
    if first == second:
        return ToolResult("The files are identical.", summary="identical")
    if is_binary(first) or is_binary(second):
        return ToolResult("The files differ, and at least one is binary.", summary="different")
    old, new = TextFile(first, file_a).text, TextFile(second, file_b).text
    if to_display_text(old).replace("\r\n", "\n") == to_display_text(new).replace("\r\n", "\n"):
        return ToolResult("The files differ only in encoding or line endings.", summary="same text")
    diff = mask_secrets(format_unified_diff(old, new, file_a, file_b), ctx.settings.secrets) + get_encoding_note(
        old, new
    )
    return ToolResult(truncate_middle(diff, ctx.output_limit, "Use read_file on those lines."), summary="different")


@tool(effects=lambda path: [Read(path)] if path else [])
def count_tokens_estimate(ctx: ToolContext, path: str | None = None, text: str | None = None) -> ToolResult:
    """Estimate, from its size, how many tokens a file or a text would take."""
    if not path and text is None:
        raise ToolError("Either path or text is required.")
    tokens = estimate_tokens(text or "")
    if path:
        file = resolve_existing_file(ctx.workspace, path)
        require_text(read_head(file), path)
        if (size := file.stat().st_size) > MAX_LOADED_BYTES:
            tokens += round(size / CHARACTERS_PER_TOKEN)
        else:
            tokens += estimate_tokens(TextFile(file.read_bytes(), path).text)
    return ToolResult(f"About {format_count(tokens, 'token')}.", summary=f"about {format_count(tokens, 'token')}")


def _resolve_key_path(value: Any, key_path: str) -> Any:
    segments = [segment.strip("\"'") for segment in re.findall(r"[^.\[\]]+", key_path.removeprefix("$."))]
    while segments:
        if isinstance(value, dict):
            # A key may contain dots, as in "editor.tabSize".
            segment_count = next(
                (
                    segment_count
                    for segment_count in range(1, len(segments) + 1)
                    if ".".join(segments[:segment_count]) in value
                ),
                0,
            )
            if not segment_count:
                keys = ", ".join(key[:40] for key in islice(value, 30))
                raise ToolError(
                    f"There is no key {segments[0]}.{format_suggestion(segments[0], islice(value, 2000))} Keys: {keys}"
                )
            value, segments = value[".".join(segments[:segment_count])], segments[segment_count:]
        elif (
            isinstance(value, list)
            and re.fullmatch(r"-?\d+", segments[0])
            and -len(value) <= int(segments[0]) < len(value)
        ):
            value, segments = value[int(segments[0])], segments[1:]
        else:
            raise ToolError(f"There is no {segments[0]} in this {_describe_value(value)}.")
    return value


def _describe_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"object of {format_count(len(value), 'key')}"
    if isinstance(value, list):
        return f"list of {format_count(len(value), 'item')}"
    return (
        f"string of {format_count(len(value), 'character')}" if isinstance(value, str) else f"value {json.dumps(value)}"
    )
