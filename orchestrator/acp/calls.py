"""Render a tool call for an editor: its kind, file locations, output and diff."""

import re
from contextlib import suppress

from acp import schema

from orchestrator.protocol.messages import Image, Json, ToolMessage
from orchestrator.protocol.text import escape_control_characters, format_code_block, replace_surrogates
from orchestrator.toolkits import TOOLKITS
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.text import split_lines

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)

_TOOLKITS_BY_KIND: dict[schema.ToolKind, tuple[str, ...]] = {
    "read": ("read", "directories", "file_analysis", "images", "git.history"),
    "edit": ("write", "edit"),
    "search": ("search", "code_search"),
    "execute": ("shell",),
    "think": ("planning",),
    "fetch": ("web.search", "web.read", "web.download"),
}
KINDS: dict[str, schema.ToolKind] = {
    **{name: kind for kind, toolkits in _TOOLKITS_BY_KIND.items() for each in toolkits for name in TOOLKITS[each]},
    "read_external_file": "read",
    "read_symbol": "read",
    "find_references": "search",
    "replace_symbol": "edit",
    "rename_symbol": "edit",
    "apply_patch": "edit",
    "move_file": "move",
    "delete_file": "delete",
}

_FILE_START = re.compile(r"(?m)^(?=--- .*\n\+\+\+ .*\n@@ |rename from )")
_COMPLETE_DIFF = re.compile(r"--- (.*)\n\+\+\+ (.*)\n((?:@@ .*\n(?:[-+ \\].*\n)++)++)")


def get_locations(name: str, arguments: Json, workspace: Workspace) -> list[schema.ToolCallLocation]:
    locations = []
    line = offset if isinstance(offset := arguments.get("offset"), int) and 0 < offset < 2**32 else None
    for key in ("path", "source", "destination") if name in KINDS else ():
        if isinstance(path := arguments.get(key), str):
            with suppress(ValueError):  # The model may have passed an invalid path.
                locations.append(
                    schema.ToolCallLocation(path=replace_surrogates(str(workspace.resolve(path))), line=line)
                )
    return locations


def render_result(result: ToolMessage, workspace: Workspace) -> list[Content]:
    images = [schema.ContentToolCallContent(content=to_image_block(image)) for image in result.images]
    return [*render_diff(result.diff, workspace), render_code_block(result.text), *images]


def to_image_block(image: Image) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(data=image.base64, mime_type=image.mime)


def render_code_block(text: str, language: str = "") -> Content:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=wrap_in_fence(text, language)))


def wrap_in_fence(text: str, language: str = "") -> str:
    """Wrap `text` in a code fence that it cannot close, because editors render text as Markdown."""
    return format_code_block(escape_control_characters(text).rstrip(), language)


def render_diff(diff: str, workspace: Workspace) -> list[Content]:
    """Return the old and new text of each hunk. A file's diff that is truncated is returned as a code block."""
    return [content for each in _FILE_START.split(diff) for content in _render_file_diff(each, workspace)]


def _render_file_diff(diff: str, workspace: Workspace) -> list[Content]:
    if not (match := _COMPLETE_DIFF.fullmatch(diff)):
        return [render_code_block(diff, "diff")] if diff else []
    old_name, new_name, hunks = match.groups()
    return [
        schema.FileEditToolCallContent(
            path=replace_surrogates(str(workspace.resolve(new_name))),
            old_text=None if old_name == "/dev/null" else _extract_hunk_side(hunk, "-"),
            new_text=_extract_hunk_side(hunk, "+"),
        )
        for hunk in re.split(r"(?m)^@@ .*\n", hunks)[1:]
    ]


def _extract_hunk_side(hunk: str, sign: str) -> str:
    lines = split_lines(hunk)
    return "".join(
        line[1:-1] if next_line.startswith("\\") else line[1:]  # "\ No newline at end of file"
        for line, next_line in zip(lines, [*lines[1:], ""], strict=True)
        if line[0] in (sign, " ")
    )
