"""Tools that append to a file and replace line ranges."""

from orchestrator.editing.edits import LineEdit
from orchestrator.toolkits.file_editor import FileEditor
from orchestrator.toolkits.write import build_write_effect
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool


@tool(effects=lambda ctx, path, content: [build_write_effect(ctx, path, lambda editor: editor.append_text(content))])
def append_to_file(ctx: ToolContext, path: str, content: str) -> ToolResult:
    """Add text to the end of a file, creating it if needed."""
    return FileEditor(ctx, path).append_text(content).save_file()


@tool(effects=lambda ctx, path, edits: [build_write_effect(ctx, path, lambda editor: editor.patch_lines(edits))])
def patch_file(ctx: ToolContext, path: str, edits: list[LineEdit]) -> ToolResult:
    """Replace ranges of whole lines in a file that you have read. All edits are made, or none.

    Args:
        edits: Inclusive ranges, numbered as in the file before any edit. Empty new_text deletes the lines.
            To insert before line N, give start_line N and end_line N-1
    """
    return FileEditor(ctx, path).patch_lines(edits).save_file()
