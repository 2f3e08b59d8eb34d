"""The apply_patch tool. It is never advertised: it serves models that were trained to call it."""

from collections.abc import Callable
from functools import partial

from orchestrator.editing.patches import FilePatch, parse_patch
from orchestrator.protocol.effects import Effect, Read, Remove, Write
from orchestrator.protocol.errors import ToolError, describe_error
from orchestrator.toolkits.file_editor import FileEditor
from orchestrator.toolkits.file_operations import delete_file, locate_new_path, move_file
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.text import resolve_existing_file


def _create_editor(ctx: ToolContext, patch: FilePatch) -> FileEditor:
    editor = FileEditor(ctx, patch.path)
    return editor.overwrite_text(patch.new_text) if patch.action == "Add" else editor.apply_hunks(patch)


def _preview_edit(ctx: ToolContext, patch: FilePatch) -> str:
    return _create_editor(ctx, patch).format_diff()


async def _get_patch_effects(ctx: ToolContext, patch: str) -> list[Effect]:
    effects: list[Effect] = []
    for each in parse_patch(patch):
        if each.action == "Delete":
            effects.append(Remove(each.path))
        elif each.action == "Add" or each.hunks:
            effects.append(Write(each.path, partial(_preview_edit, ctx, each)))
        if each.action == "Update":
            effects.append(Read(each.path))  # Whether a hunk matches reveals the content.
        if each.destination:
            effects += await move_file.get_effects(ctx, {"source": each.path, "destination": each.destination})
    return effects


def _plan_steps(ctx: ToolContext, patches: list[FilePatch]) -> list[Callable[[], ToolResult]]:
    """Validate every file's patch, and return the steps that apply them."""
    steps: list[Callable[[], ToolResult]] = []
    files = set()
    for patch in patches:
        for path in filter(None, (patch.path, patch.destination)):
            if (file := ctx.workspace.resolve(path)) in files:
                raise ToolError(f"The patch names {path} twice. Give one section for each file.")
            files.add(file)
        if patch.action != "Add":
            resolve_existing_file(ctx.workspace, patch.path)
        if patch.action == "Delete":
            steps.append(partial(delete_file.function, ctx, patch.path))
        elif patch.action == "Add" or patch.hunks:
            steps.append(_create_editor(ctx, patch).save_file)
        if patch.destination:
            locate_new_path(ctx, patch.destination)
            steps.append(partial(move_file.function, ctx, patch.path, patch.destination))
    return steps


@tool(effects=_get_patch_effects)
def apply_patch(ctx: ToolContext, patch: str) -> ToolResult:
    """Add, update, move and delete files. No file changes unless every hunk matches."""
    results: list[ToolResult] = []
    for step in _plan_steps(ctx, parse_patch(patch)):
        try:
            results.append(step())
        except (ToolError, OSError) as error:
            results.append(ToolResult(f"Error: {describe_error(error)}\nThe rest was not applied.", is_error=True))
            break
    return ToolResult(
        "\n".join(each.text for each in results),
        is_error=results[-1].is_error,
        summary=", ".join(each.summary for each in results if each.summary),
        diff="".join(each.diff for each in results),
        seen={path: digest for each in results for path, digest in each.seen.items()},
    )
