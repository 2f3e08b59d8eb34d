"""Run git as a read-only query that starts no other programs, or as a command with streamed output."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from msgspec import Struct

from orchestrator.protocol.errors import ToolError
from orchestrator.tools.context import ToolContext
from orchestrator.workspace.git import GitTimeoutError, decode_git_output, stream_git

COMMAND_TIMEOUT_SECONDS = 600
MAX_OUTPUT_BYTES = 20_000_000
_ADVICE_RESERVE_CHARS = 400

PLAIN_OUTPUT_CONFIG = {
    "color.ui": "false",
    "core.quotePath": "false",
    "column.ui": "never",
    "log.showSignature": "false",
}
_ENGLISH_MESSAGES = {"LANGUAGE": "en"}
"""Git translates its messages, and errors and progress lines are recognized by their English text."""
NO_HOOKS_CONFIG = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
_QUERY_CONFIG = (
    {"diff.autoRefreshIndex": "false", "log.follow": "false", "log.showRoot": "true"}
    | PLAIN_OUTPUT_CONFIG
    | NO_HOOKS_CONFIG
)

_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
_PROGRESS = re.compile(
    r"(remote: )?(\w+ing (objects|deltas|files): +\d+(%|, done)|Total \d+ \(delta|Delta compression using)"
)


class QueryResult(Struct, frozen=True):
    text: str
    error: str
    """Empty if git succeeded."""
    is_truncated: bool = False


def mask_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***@", text)


def require_program(program: str) -> None:
    if not shutil.which(program):
        raise ToolError(f"{program} is not installed, or not on PATH.")


async def run_query(
    ctx: ToolContext,
    arguments: Sequence[str],
    config: Mapping[str, str],
    max_bytes: int,
    variables: Mapping[str, str] = {},
) -> QueryResult:
    """Return up to `max_bytes` of unmodified stdout. `ctx.processes` would merge in stderr and truncate the middle."""
    # With no protocol allowed, a partial clone cannot fetch missing objects.
    environment = ctx.processes.environment | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    environment |= {**_ENGLISH_MESSAGES, **variables}
    environment["GIT_CONFIG_COUNT"] = str(first_index := int(environment.get("GIT_CONFIG_COUNT") or 0))
    for index, (key, value) in enumerate(config.items(), first_index):  # Unlike -c, this takes a key with "=" in it.
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        environment["GIT_CONFIG_COUNT"] = str(index + 1)
    root, timeout = ctx.workspace.root, ctx.settings.command_timeout
    try:
        result = await stream_git(
            arguments, root, environment, config=_QUERY_CONFIG, max_bytes=max_bytes, timeout=timeout
        )
    except GitTimeoutError as error:
        raise ToolError(f"{error}. Narrow the request.") from None
    return QueryResult(decode_git_output(result.stdout), mask_credentials(result.error), result.is_truncated)


async def run_program(
    ctx: ToolContext,
    argv: Sequence[str],
    advice: Mapping[str, str],
    *,
    stream_output: bool = True,
    variables: Mapping[str, str] = {},
) -> str:
    """Run `argv` and return its output. On failure, raise ToolError with the output and the first matching `advice`."""
    require_program(argv[0])
    report = (lambda text: ctx.report_output(mask_credentials(text))) if stream_output else None
    process = await ctx.processes.start(argv, ctx.workspace.root, report, variables={**_ENGLISH_MESSAGES, **variables})
    try:
        finished = await process.wait_or_stop(COMMAND_TIMEOUT_SECONDS)
    finally:
        process.on_output = None
    output = _strip_progress(mask_credentials(process.output.take(ctx.output_limit - _ADVICE_RESERVE_CHARS)))
    if not finished:
        raise ToolError(f"{argv[0]} timed out after {COMMAND_TIMEOUT_SECONDS} s.\n{output}")
    if process.exit_code:
        hint = next((text for pattern, text in advice.items() if re.search(pattern, output)), "")
        raise ToolError(f"{output or f'{argv[0]} exited with code {process.exit_code}.'}\n{hint}".strip())
    return output


def _strip_progress(output: str) -> str:
    lines = (line.rstrip().rpartition("\r")[2] for line in output.split("\n"))
    return "\n".join(line for line in lines if not _PROGRESS.match(line)).strip("\n")
