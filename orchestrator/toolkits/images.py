"""The tool that attaches an image file to the conversation."""

from orchestrator.protocol.effects import Read
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.images import load_image
from orchestrator.workspace.text import resolve_existing_file


@tool(effects=lambda path: [Read(path)])
def view_image(ctx: ToolContext, path: str, question: str = "") -> ToolResult:
    """Look at a picture, such as a screenshot.

    Args:
        question: What to find out from it
    """
    image, size = load_image(resolve_existing_file(ctx.workspace, path), path, ctx.settings.max_image_mb)
    return ToolResult(f"The image {path} ({size}) is attached. {question}".strip(), images=(image,), summary=size)
