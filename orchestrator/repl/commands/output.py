"""The `/output` command: open a tool call's full output in the pager."""

from contextlib import suppress
from pathlib import Path

from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.text import escape_control_characters, strip_escapes
from orchestrator.repl.commands.command import Context
from orchestrator.repl.external_programs import page_text


async def page_output(ctx: Context, argument: str) -> None:
    if not (results := ctx.ui.recent_results):
        raise UsageError("There is no tool output yet.")
    reference = argument or "1"
    if not reference.isdecimal() or not 1 <= int(reference) <= len(results):
        raise UsageError(f"N counts back from the last call, and must be from 1 to {len(results)}, got {reference}.")
    result = results[-int(reference)]
    text = result.diff or result.text
    if result.spill_path:
        with suppress(OSError):  # Only the latest spill files are kept.
            text = Path(result.spill_path).read_text("utf-8", "replace")
    text = redact_credentials(strip_escapes(text), ctx.controller.settings.secrets)
    await page_text(escape_control_characters(text.rstrip("\n")) + "\n", ctx.ui.editor.external_environment)
