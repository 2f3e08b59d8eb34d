"""The `/undo`, `/redo`, `/rewind` and `/diff` commands."""

from functools import partial

from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.text import format_count
from orchestrator.repl.commands.command import Context
from orchestrator.sessions.timeline import Turn
from orchestrator.sessions.undo.outcome import Outcome, format_names
from orchestrator.workspace.platform import create_argument_lexer
from orchestrator.workspace.threads import run_in_thread

DIFF_OPTIONS = ("--stat", "--last")


async def undo_changes(ctx: Context, _: str) -> None:
    with ctx.background.suppress_events():
        outcome = await ctx.controller.undo.undo_latest_step(
            ctx.controller.session, confirm=partial(_confirm_unattributed, ctx)
        )
    _show_outcome(ctx, outcome, "/redo brings the changes back." if outcome.changes else "")


async def redo_changes(ctx: Context, _: str) -> None:
    with ctx.background.suppress_events():
        outcome = await ctx.controller.undo.redo_latest_undo(ctx.controller.session)
    _show_outcome(ctx, outcome, "")


async def rewind_session(ctx: Context, _: str) -> None:
    if not (turns := ctx.controller.session.timeline.turns[::-1]):
        raise UsageError("There is no turn to go back to.")
    await ctx.controller.undo.flush()
    labels = [_format_label(ctx, turn) for turn in turns]
    if (index := await ctx.ui.dialogs.ask_choice("Go back to just before which message?", labels)) is None:
        return
    with ctx.background.suppress_events():
        confirm = partial(_confirm_unattributed, ctx)
        outcome = await ctx.controller.undo.rewind_to_turn(ctx.controller.session, turns[index].number, confirm)
    _show_outcome(
        ctx, outcome, "" if outcome.failures else f"Went back {format_count(index + 1, 'turn')}. /redo returns."
    )
    if not outcome.failures:
        ctx.ui.editor.restore_messages([request.text for request in turns[index].requests[:1]])


async def show_diff(ctx: Context, argument: str) -> None:
    from orchestrator.sessions.undo.diffstat import count_changes, format_diffstat
    from orchestrator.sessions.undo.session_changes import resolve_originals

    options, paths = _parse_diff_arguments(argument)
    undo, session = ctx.controller.undo, ctx.controller.session
    turn_number = None
    if "--last" in options:
        await undo.flush()
        numbers = (turn.number for turn in reversed(session.timeline.turns))
        turn_number = next((number for number in numbers if undo.count_changed_files(session, number)), None)
    files = await undo.list_changed_files(session, turn_number)
    if paths:
        workspace = ctx.controller.workspace
        roots = [resolve(path) for path in paths for resolve in (workspace.resolve, workspace.resolve_no_follow)]
        files = [file for file in files if any(file.path.is_relative_to(root) for root in roots)]

    def format_changes() -> str:
        if "--stat" in options:
            return format_diffstat(stats, len(stats)) if (stats := count_changes(files)) else ""
        resolve_originals(files)
        return "".join(file.format_diff() for file in files)

    if text := await run_in_thread(format_changes):
        (ctx.ui.show_note if "--stat" in options else ctx.ui.show_diff)(text)
    else:
        subject = f"Turn {turn_number}" if turn_number else "This session"
        ctx.ui.show_note(f"{subject} has changed no file{' in ' + ', '.join(paths) if paths else ''}.")


def _parse_diff_arguments(argument: str) -> tuple[list[str], list[str]]:
    """Return the options and the paths. A path may be quoted."""
    try:
        words = list(create_argument_lexer(argument))
    except ValueError:
        raise UsageError(f"/diff: a quote is not closed in {argument}") from None
    options = [word for word in words if word.startswith("--")]
    if unknown := [option for option in options if option not in DIFF_OPTIONS]:
        raise UsageError(f"/diff has no option {unknown[0]}. It takes {', '.join(DIFF_OPTIONS)} and paths.")
    return options, [word for word in words if word not in options]


async def _confirm_unattributed(ctx: Context, names: list[str]) -> bool:
    ctx.ui.show_warning(
        f"These changed during the turn, but you or another program may have written them: {format_names(names)}"
    )
    return await ctx.ui.dialogs.ask_confirmation(
        f"Revert {'it' if len(names) == 1 else f'these {len(names):,} files'} too?"
    )


def _format_label(ctx: Context, turn: Turn) -> str:
    file_count = ctx.controller.undo.count_changed_files(ctx.controller.session, turn.number)
    return f"{turn.title}  ({format_count(file_count, 'file')})" if file_count else turn.title


def _show_outcome(ctx: Context, outcome: Outcome, hint: str) -> None:
    (ctx.ui.show_note if outcome.is_complete else ctx.ui.show_warning)(f"{outcome} {hint}".strip())
