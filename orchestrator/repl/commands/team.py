"""The `/team` command: design teams in chat and run them with a live graph."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from orchestrator.protocol import events
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.prompts import Prompt
from orchestrator.repl.commands.command import Context
from orchestrator.teams import run_log, text_format
from orchestrator.teams.graph import Team
from orchestrator.teams.identity import to_slug
from orchestrator.teams.team_store import list_examples, parse_inputs

if TYPE_CHECKING:
    from orchestrator.teams.designer import Designer

USAGE = (
    "/team GOAL, or new, open NAME, run [NAME] [JSON], runs, trace RUN [NODE], resume RUN, chat RUN NODE, "
    "rename NAME NEW_NAME, delete NAME, restore NAME [NEW_NAME]"
)
MAX_LISTED_RUNS = 15


async def run_team_command(ctx: Context, argument: str) -> None:
    """Dispatch a subcommand. An `argument` that matches none is sent to the designer."""
    service = ctx.controller.teams
    arguments, _, inputs = argument.partition("{")
    team_names = service.teams.list_names() + list_examples()
    match arguments.split():
        case []:
            _show_teams(ctx)
        case ["new"] | ["open", _] as form:
            await _open_designer(ctx, form[1] if form[0] == "open" else None)
            _show_teams(ctx)
        case ["run"]:
            await _follow_run(ctx, await service.start(_require_designer(ctx).load_team(), _parse_inputs(inputs)))
        case ["run", name] if to_slug(name) in team_names or "/" in name or name.endswith(".json"):
            team = service.teams.read(source := service.teams.resolve_run_reference(name))
            await _follow_run(ctx, await service.start(team, _parse_inputs(inputs), source=source))
        case ["runs"]:
            names, runs = service.teams.get_names_by_id(), islice(service.runs.iterate_summaries(), MAX_LISTED_RUNS)
            rows = [(run.id, names.get(run.team_id, run.team), run.status) for run in runs]
            ctx.ui.show_table(rows) if rows else ctx.ui.show_note("There are no runs yet.")
        case ["resume", run] if _is_run_reference(ctx, run):
            await _follow_run(ctx, await service.resume_run(run))
        case ["trace", run, *node] if _is_run_reference(ctx, run):
            loaded_run = service.get_run(run)
            lines = (
                text_format.format_trace(loaded_run.nodes[loaded_run.team.get_node(" ".join(node)).id])
                if node
                else text_format.format_graph(loaded_run.team, loaded_run)
            )
            ctx.ui.print_lines(*lines or ["It did nothing."])
        case ["chat", run, node, *call] if _is_run_reference(ctx, run):
            await _chat_with_node(
                ctx, service.get_run(run), node, int(call[0]) if call and call[0].isdecimal() else None
            )
        case ["rename", name, new_name] if to_slug(name) in team_names:
            ctx.ui.show_note(f"Renamed {name} to {service.teams.rename_team(name, new_name)}.")
        case ["delete", name] if to_slug(name) in team_names:
            await _delete_team(ctx, service.teams.require_directory(name).name)
        case ["restore", name] | ["restore", name, _] as form if to_slug(name) in _list_deleted_names(ctx):
            ctx.ui.show_note(f"Restored {service.trash.restore_team(name, *form[2:])}.")
        case _:
            await _send_to_designer(ctx, argument)


def list_team_arguments(ctx: Context, prefix: str) -> list[str]:
    names = ctx.controller.teams.teams.list_names()
    return [
        "new",
        "runs",
        *(f"{action} {name}" for action in ("open", "run") for name in names + list_examples()),
        *(f"{action} {name}" for action in ("rename", "delete") for name in names),
        *(f"restore {name}" for name in _list_deleted_names(ctx)),
    ]


def _list_deleted_names(ctx: Context) -> list[str]:
    return sorted({each.name for each in ctx.controller.teams.trash.list_teams()})


async def _delete_team(ctx: Context, name: str) -> None:
    if await ctx.ui.dialogs.ask_confirmation(f"Delete the team {name}?"):
        ctx.controller.teams.delete_team(name)
        ctx.ui.show_note(f"Deleted {name}. /team restore {name} restores it.")


def _show_teams(ctx: Context) -> None:
    service = ctx.controller.teams
    if service.designer:
        ctx.ui.print_lines(f"Team {service.designer.name}", *text_format.format_graph(service.designer.load_team()))
    ctx.ui.show_note(
        f"Teams here: {', '.join(service.teams.list_names()) or 'none'}. "
        f"Examples: {', '.join(list_examples())}.\n{USAGE}"
    )


def _require_designer(ctx: Context) -> "Designer":
    if designer := ctx.controller.teams.designer:
        return designer
    raise UsageError("No team is open. Type /team open NAME, or /team GOAL to design one.")


async def _open_designer(ctx: Context, name: str | None) -> "Designer":
    return await ctx.controller.teams.open_designer(name, lambda event: _forward_event(ctx, event))


def _forward_event(ctx: Context, event: events.Event) -> None:
    if not isinstance(event, events.UserSaid):  # Already echoed.
        ctx.show_event(event)


async def _send_to_designer(ctx: Context, goal: str) -> None:
    async def get_designer() -> "Designer":
        return ctx.controller.teams.designer or await _open_designer(ctx, None)

    designer = await get_designer()
    with _show_live_graph(ctx, designer.load_team()):
        await ctx.controller.create_designer_chat(get_designer).submit_prompt(Prompt(goal))
    if graph := text_format.format_graph(designer.load_team()):
        ctx.ui.print_lines(f"Team {designer.name}", *graph)
    ctx.ui.show_note("/team MESSAGE continues with the designer. /team run runs it.")


async def _follow_run(ctx: Context, run: run_log.Run) -> None:
    ctx.ui.transcript.start_activity(f"Running {run.team.name}")
    try:
        with _show_live_graph(ctx, run.team):
            await ctx.controller.teams.wait_for_run(run)
    finally:
        ctx.ui.print_lines(f"Run {run.id}: {run.status}", *text_format.format_graph(run.team, run))
    if run.error:
        ctx.ui.show_error(f"{run.error}\n/team resume {run.id} continues the run.")
    for port, value in run.outputs.items():
        ctx.ui.show_markdown(
            f"**{port}**\n\n{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"[:50_000]
        )


async def _chat_with_node(ctx: Context, run: run_log.Run, node: str, call: int | None) -> None:
    chat = ctx.controller.create_node_chat(lambda: run, node, call, lambda event: _forward_event(ctx, event))
    ctx.ui.show_markdown(await chat.read_last_message())
    while text := await ctx.ui.dialogs.ask_text(f"To the agent of {run.team.get_node(node).name} (Esc exits)"):
        ctx.ui.transcript.add_user_message(text)
        await chat.submit_prompt(Prompt(text))


@contextmanager
def _show_live_graph(ctx: Context, team: Team) -> Iterator[None]:
    """Show the graph in the panel. It is rendered per repaint, not per change, as a large run has thousands."""
    service = ctx.controller.teams
    displayed: tuple[Team, run_log.Run | None] = team, None

    def on_entry(run: run_log.Run, _: run_log.Entry) -> None:
        nonlocal displayed
        displayed = run.team, run

    def on_edit(name: str) -> None:
        nonlocal displayed
        displayed = service.teams.load_team(name), None

    service.entry_listeners.append(on_entry)
    service.edit_listeners.append(on_edit)
    ctx.ui.get_panel_rows = lambda: text_format.format_graph(*displayed)
    try:
        yield
    finally:
        service.entry_listeners.remove(on_entry)
        service.edit_listeners.remove(on_edit)
        ctx.ui.get_panel_rows = list


def _is_run_reference(ctx: Context, reference: str) -> bool:
    return len(reference) > 3 and any(each.endswith(reference) for each in ctx.controller.teams.runs.list_ids())


def _parse_inputs(rest: str) -> dict[str, object]:
    """Parse a JSON object from `rest`, the text after its opening brace."""
    return parse_inputs("{" + (rest or "}"), "The input")
