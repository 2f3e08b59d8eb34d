"""Shorten command results before the model reads them. The whole output stays in a spill file."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.protocol.text import strip_escapes
from orchestrator.tools.definition import ToolResult
from orchestrator.tools.hooks import AgentHooks, AuthorizedCall
from orchestrator.workspace.threads import run_in_thread

MIN_REDUCED_CHARS = 1500
MAX_FAILED_BUILD_CHARS = 6000
_NOTICE_RESERVE_CHARS = 250
_COMMAND_TOOLS = ("run_command", "read_job", "stop_job")
_BUILD_OR_TEST_COMMAND = (
    r"(?m)(?:^|[;&|(]|\s-m|\b(?:run|exec|npx|time|timeout \S+)|=\S*)\s*(?:[\w.~/-]*/)?"
    r"(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|tsc|npm|pnpm|yarn|node .*--test|go|cargo|c?make|ninja"
    r"|cc|gcc|g\+\+|clang(?:\+\+)?|rustc|javac)(?:\s|$)"
)


class OutputHooks(AgentHooks):
    async def after_tool_call(self, call: AuthorizedCall, result: ToolResult) -> ToolResult:
        if call.name in _COMMAND_TOOLS and (result.spill_path or len(result.text) >= MIN_REDUCED_CHARS):
            with suppress(OSError):  # Without a spill file, nothing may be left out.
                return await run_in_thread(lambda: _reduce_result(call, result))
        return result


def _reduce_result(call: AuthorizedCall, result: ToolResult) -> ToolResult:
    from orchestrator.verification import reduction

    output, status, advice = result.text.rpartition(f"[{result.summary}]")
    if result.spill_path:
        output = strip_escapes(Path(result.spill_path).read_bytes().decode(errors="replace"))
    limit = call.ctx.output_limit - len(status + advice) - _NOTICE_RESERVE_CHARS
    reduced = reduction.collapse_progress_frames(output)
    if re.search(_BUILD_OR_TEST_COMMAND, _get_command(call)):
        reduced = reduction.remove_routine_lines(reduced)
        reduced = reduction.truncate_around_errors(
            reduced, min(limit, MAX_FAILED_BUILD_CHARS) if result.is_error else limit
        )
    if len(reduced) > min(limit, len(output.replace("\r\n", "\n")) - _NOTICE_RESERVE_CHARS):
        return result
    path = result.spill_path or str(reduction.save_output(call.ctx, output))
    notice = f"[Shortened. The output is in {path}: use read_file or search_files.]"
    return replace(result, text=f"{reduced.rstrip()}\n{notice}\n{status}{advice}".lstrip("\n"), spill_path=path)


def _get_command(call: AuthorizedCall) -> str:
    commands_by_job = {str(job): command for job, (command, _) in call.ctx.processes.jobs.items()}
    return str(call.arguments.get("command") or commands_by_job.get(str(call.arguments.get("job")), ""))
