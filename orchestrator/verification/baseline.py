"""Run the tests as they were before a turn, in a scratch copy."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.protocol.errors import ToolError
from orchestrator.sessions.undo.session_changes import ChangedFile
from orchestrator.tools.context import ToolContext
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.reports import TestReport
from orchestrator.verification.scratch import create_scratch_copy
from orchestrator.workspace.sensitive import is_restricted


async def run_baseline(
    ctx: ToolContext, command: TestCommand, changes: Sequence[ChangedFile], arguments: Sequence[str]
) -> TestReport | None:
    """Return None if the workspace cannot be copied, or one of `changes` cannot be reverted in the copy."""
    if any(is_restricted(change.path, ctx.is_read_denied) for change in changes):
        return None
    try:
        async with create_scratch_copy(ctx) as scratch:
            root = scratch.root.resolve()
            for change in changes:
                path = root / change.name
                if not path.parent.resolve().is_relative_to(root):  # A write would follow a link to the original.
                    return None
                mode = path.stat().st_mode if path.exists() else 0o644
                path.unlink(missing_ok=True)
                if (content := change.read_original()) is not None:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                    path.chmod(mode)
            report = await scratch.run_tests(
                command, timeout=ctx.settings.verify_timeout, is_sandboxed=ctx.sandboxed, arguments=arguments
            )
    except (OSError, ToolError):
        return None
    old, new = os.fspath(root), os.fspath(ctx.workspace.root)
    return replace(
        report, failures=tuple(replace(each, test_id=each.test_id.replace(old, new)) for each in report.failures)
    )
