"""Run the user's `before_tool`, `after_edit` and `turn_end` shell hooks."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from orchestrator.config.settings import Hook
from orchestrator.protocol.effects import Effect, Write
from orchestrator.protocol.errors import PermissionDeniedError, ToolError
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import mask_secrets, truncate_middle
from orchestrator.tools.aliases import iterate_equivalent_calls
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult
from orchestrator.tools.hooks import Accept, AgentHooks, AuthorizedCall
from orchestrator.workspace.paths import compute_digest
from orchestrator.workspace.platform import get_shell_command
from orchestrator.workspace.text import TextFile, read_limited_bytes

MAX_OUTPUT_CHARS = 2000


class ShellHooks(AgentHooks):
    def __init__(self, ctx: ToolContext, warn: Callable[[str], None]) -> None:
        self._ctx, self._warn = ctx, warn

    @asynccontextmanager
    async def around_tool_call(self, call: AuthorizedCall) -> AsyncIterator[None]:
        for name, arguments in iterate_equivalent_calls(call.name, call.arguments):
            for hook in _filter_hooks(call.ctx.settings.hooks.before_tool, name):
                if failure := await _run_hook(call.ctx, hook, {"tool": name, "arguments": arguments}):
                    raise PermissionDeniedError(f"Refused by the user's hook. {failure}")
        yield

    async def after_tool_call(self, call: AuthorizedCall, result: ToolResult) -> ToolResult:
        return await _run_after_edit_hooks(call.ctx, call.effects, result)

    async def before_finish(self, answer: str) -> Accept:
        for hook in () if self._ctx.is_nested else self._ctx.settings.hooks.turn_end:
            if failure := await _run_hook(self._ctx, hook, {"answer": answer}):
                self._warn(f"A turn_end hook failed. {failure}")
        return Accept()


async def _run_after_edit_hooks(ctx: ToolContext, effects: Sequence[Effect], result: ToolResult) -> ToolResult:
    """Run the matching hooks, and append their failures and file rewrites to `result`."""
    hooks = () if result.is_error else ctx.settings.hooks.after_edit
    for path in (ctx.workspace.resolve(effect.path) for effect in effects if hooks and isinstance(effect, Write)):
        if not path.is_file() or not (matching_hooks := _filter_hooks(hooks, ctx.workspace.format_path(path))):
            continue
        before = _read_text_file(path)
        for hook in matching_hooks:
            if failure := await _run_hook(ctx, hook, {"file": str(path)}):
                result = replace(
                    result, text=f"{result.text}\nThe edit was applied, but the user's hook failed. {failure}"
                )
        if before and (after := _read_text_file(path)) and after.data != before.data:
            result = _report_rewrite(ctx, result, path, before, after)
    return result


def _read_text_file(path: Path) -> TextFile | None:
    try:
        return TextFile(read_limited_bytes(path, path.name), path.name)
    except (OSError, ToolError):
        return None


def _report_rewrite(ctx: ToolContext, result: ToolResult, path: Path, before: TextFile, after: TextFile) -> ToolResult:
    """Report a hook's rewrite. If the model has seen `before`, add the diff and mark `after` as seen."""
    from orchestrator.editing.diffs import format_unified_diff

    name = ctx.workspace.format_path(path)
    text = f"{result.text}\nThe user's hook then changed {name}."
    if result.seen.get(str(path)) != compute_digest(before.data):
        return replace(result, text=text)
    diff = mask_secrets(format_unified_diff(before.text, after.text, name, name), ctx.settings.secrets)
    diff = truncate_middle(diff, MAX_OUTPUT_CHARS, "Read the file again before an edit by line number.")
    return replace(result, text=f"{text}\n{diff}", seen=result.seen | {str(path): compute_digest(after.data)})


def _filter_hooks(hooks: Iterable[Hook], name: str) -> list[Hook]:
    return [hook for hook in hooks if fnmatchcase(name, hook.match)]


async def _run_hook(ctx: ToolContext, hook: Hook, payload: Json) -> str:
    """Return an error message, or "" on success. `payload` goes to stdin and variables, never into `command`."""
    from tempfile import TemporaryFile  # Slow to import, and most users have no hook.

    variables = {f"ORCHESTRATOR_{key.upper()}": payload[key] for key in ("tool", "file") if key in payload}
    with TemporaryFile() as stdin:
        stdin.write(json.dumps(payload).encode())
        stdin.seek(0)
        argv = [*get_shell_command(), hook.command]
        process = await ctx.processes.start(argv, ctx.workspace.root, variables=variables, stdin=stdin)
    has_exited = await process.wait_or_stop(hook.timeout)
    if has_exited and not process.exit_code:
        return ""
    status = f"exited with {process.exit_code}" if has_exited else f"timed out after {hook.timeout:g} s"
    return f"`{hook.command}` {status}:\n{process.output.take(MAX_OUTPUT_CHARS)}".strip().removesuffix(":")
