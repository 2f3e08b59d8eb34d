"""The write_file and replace_in_file tools. The implementation is imported on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from orchestrator.protocol.effects import Effect, Read, Write
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool

if TYPE_CHECKING:
    from orchestrator.toolkits.file_editor import FileEditor


def _create_editor(ctx: ToolContext, path: str) -> "FileEditor":
    from orchestrator.toolkits.file_editor import FileEditor

    return FileEditor(ctx, path)


def build_write_effect(ctx: ToolContext, path: str, edit: "Callable[[FileEditor], FileEditor]") -> Write:
    """Return a Write effect on `path` whose preview is the diff of `edit`."""
    return Write(path, lambda: edit(_create_editor(ctx, path)).format_diff())


@tool(effects=lambda ctx, path, content: [build_write_effect(ctx, path, lambda editor: editor.overwrite_text(content))])
def write_file(ctx: ToolContext, path: str, content: str) -> ToolResult:
    """Create a file, or overwrite all of one you have read."""
    return _create_editor(ctx, path).overwrite_text(content).save_file()


def _get_replace_effects(
    ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool
) -> list[Effect]:
    # A failed match returns the most similar lines, so read permission is also required.
    return [
        build_write_effect(ctx, path, lambda editor: editor.replace_text(old_string, new_string, replace_all)),
        Read(path),
    ]


@tool(effects=_get_replace_effects)
def replace_in_file(
    ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False
) -> ToolResult:
    """Edit a file: replace old_string with new_string.

    Args:
        old_string: Exact text from the file, without line numbers. Must occur once
    """
    return _create_editor(ctx, path).replace_text(old_string, new_string, replace_all).save_file()
