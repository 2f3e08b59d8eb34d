"""`orchestrator team ...`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from pathlib import Path

import msgspec

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.approvals import create_terminal_approver
from orchestrator.headless.output import print_json, print_stderr
from orchestrator.headless.reporter import Reporter
from orchestrator.headless.team import run_batch, run_team
from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.protocol.prompts import Prompt
from orchestrator.protocol.text import escape_control_characters
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.teams import text_format
from orchestrator.teams.identity import to_slug
from orchestrator.teams.run_log import Run
from orchestrator.teams.run_store import RunStore
from orchestrator.teams.service import TeamService
from orchestrator.teams.team_store import TeamStore, list_examples, parse_inputs, to_bundle
from orchestrator.teams.trash import TeamTrash
from orchestrator.workspace.paths import Workspace

MAX_LISTED_RUNS = 50


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "actions:\n" + "\n".join(f"  {name} {usage}" for name, (usage, _) in ACTIONS.items())
    parser.add_argument("action", metavar="ACTION", nargs="?", default="list")
    parser.add_argument("operands", metavar="ARGUMENT", nargs="*")
    parser.add_argument("--name", help="import, restore: the name to store it under")
    parser.add_argument("--yes", action="store_true", help="delete: do not ask for confirmation")
    parser.add_argument("--inputs", metavar="JSON", default="{}", help="run: the inputs, as a JSON object")
    parser.add_argument("--each", metavar="ROWS.jsonl", type=Path, help="run: once for each row of inputs")
    parser.add_argument("--jobs", metavar="N", type=int, help="with --each: the number of concurrent runs")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="with --each: run them on this Dask cluster")
    parser.add_argument("--call", metavar="N", type=int, help="chat: which ctx.agent call (default: the node's last)")
    parser.add_argument("-p", "--prompt", help="chat: send one message, and print the answer")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: Namespace) -> int:
    if arguments.action not in ACTIONS:
        raise UsageError(f"There is no action {arguments.action}.{format_suggestion(arguments.action, ACTIONS)}")
    usage, action = ACTIONS[arguments.action]
    if not sum("[" not in operand for operand in usage.split()) <= len(arguments.operands) <= len(usage.split()):
        raise UsageError(f"Usage: orchestrator team {arguments.action} {usage}")
    return action(arguments, *arguments.operands) or 0


def _open_team_store() -> TeamStore:
    return TeamStore(Workspace("."))


def _open_run_store() -> RunStore:
    return RunStore(Workspace("."))


def _print_lines(lines: Iterable[str]) -> None:
    print(escape_control_characters("\n".join(lines)))


def _list_teams(arguments: Namespace) -> None:
    names = _open_team_store().list_names()
    print_json(names) if arguments.json else _print_lines(
        [*names, *(f"{each} (example)" for each in list_examples() if each not in names)]
    )


def _show_team(arguments: Namespace, name: str) -> None:
    team = _open_team_store().find_team(name)
    print_json(msgspec.to_builtins(team)) if arguments.json else _print_lines(
        text_format.format_graph(team) or ["It has no nodes."]
    )


def _list_runs(arguments: Namespace, name: str | None = None) -> None:
    teams = _open_team_store()
    team_ids = teams.load_team(name).history_ids if name and to_slug(name) in teams.list_names() else None
    names = teams.get_names_by_id()
    runs = (
        msgspec.structs.replace(run, team=names.get(run.team_id, run.team))
        for run in _open_run_store().iterate_summaries(team_ids)
    )
    if name and not team_ids:  # A bundle, an example or a deleted team.
        runs = (run for run in runs if to_slug(run.team) == to_slug(name))
    if arguments.json:
        print_json(msgspec.to_builtins(list(runs)))
    else:
        _print_lines(
            [f"{r.id}  {r.status:<11}  {r.seconds:>7.1f} s  {r.team}" for r in islice(runs, MAX_LISTED_RUNS)]
            or ["No runs."]
        )


def _print_trace(arguments: Namespace, reference: str, node: str | None = None) -> None:
    run = _open_run_store().load_run(reference)
    nodes = [run.team.get_node(node)] if node else run.team.nodes
    if arguments.json:
        print_json(run.to_result() | {"nodes": {each.name: msgspec.to_builtins(run.nodes[each.id]) for each in nodes}})
        return
    lines = [] if node else [f"{run.id}: {run.status}", *text_format.format_graph(run.team, run)]
    for each in nodes:
        record = run.nodes[each.id]
        lines += [
            "",
            f"{each.name}: {record.status}",
            *text_format.format_trace(record, max_chars=100_000 if node else 600),
        ]
    _print_lines(lines[1:] if node else lines)


def _import_team(arguments: Namespace, file: str) -> None:
    team = _open_team_store().find_team(file)
    team.check_runnable()
    print(
        escape_control_characters(
            f"Imported {_open_team_store().add_team(team, arguments.name).name}. "
            "Nothing was run: read its code before you run it."
        )
    )


def _export_team(arguments: Namespace, reference: str) -> None:
    is_run = to_slug(reference) not in _open_team_store().list_names() and any(
        each.endswith(reference) for each in _open_run_store().list_ids()
    )
    sys.stdout.buffer.write(
        to_bundle(_open_run_store().load_run(reference).team if is_run else _open_team_store().find_team(reference))
    )


def _rename_team(arguments: Namespace, name: str, new_name: str) -> None:
    _print_lines([f"Renamed {name} to {_open_team_store().rename_team(name, new_name)}."])


def _delete_team(arguments: Namespace, name: str) -> int:
    name = _open_team_store().require_directory(name).name
    if not arguments.yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise UsageError(f"Deleting {name} requires confirmation. Run this in a terminal, or pass --yes.")
        print(f"Delete the team {name}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print_stderr("Nothing was deleted.")
            return 1
    TeamTrash(Workspace(".")).delete_team(name)
    _print_lines([f"Deleted {name}. Restore it with: orchestrator team restore {name}"])
    return 0


def _restore_team(arguments: Namespace, name: str | None = None) -> None:
    trash = TeamTrash(Workspace("."))
    if name:
        _print_lines([f"Restored {trash.restore_team(name, arguments.name)}."])
    else:
        rows = [f"{each.id}  {each.formatted_time}  {each.name}" for each in trash.list_teams()]
        _print_lines(rows or ["No deleted teams."])


def _create_controller(arguments: Namespace) -> SessionController:
    return SessionController(build_launch_options(arguments), Reporter(as_json=False), create_terminal_approver())


def _run_with_progress(arguments: Namespace, start: Callable[[TeamService], Awaitable[Run]]) -> int:
    return run_until_stopped(run_team(_create_controller(arguments), start, as_json=arguments.json))


def _run_team(arguments: Namespace, name: str) -> int:
    team = _open_team_store().read(source := _open_team_store().resolve_run_reference(name))
    inputs = parse_inputs(arguments.inputs, "--inputs")
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, got {arguments.jobs}.")
    if arguments.each:
        return run_until_stopped(
            run_batch(
                _create_controller(arguments), team, source, arguments.each, inputs, arguments.jobs, arguments.scheduler
            )
        )
    if arguments.scheduler or arguments.jobs:
        raise UsageError("--scheduler and --jobs require --each.")
    return _run_with_progress(arguments, lambda service: service.start(team, inputs, source=source))


def _cancel_run(arguments: Namespace, reference: str) -> None:
    _open_run_store().cancel(reference)
    print_stderr("Cancellation requested.")


def _chat_with_node(arguments: Namespace, reference: str, node: str) -> int:
    run = _open_run_store().load_run(reference)

    async def run_turn() -> int:
        async with SessionController(
            build_launch_options(arguments), reporter := Reporter(as_json=arguments.json)
        ) as controller:
            chat = controller.create_node_chat(lambda: run, node, arguments.call, reporter)
            ended = await chat.submit_prompt(Prompt(arguments.prompt))
        return reporter.print_result(ended, "", controller.workspace)

    if arguments.prompt:
        return run_until_stopped(run_turn())
    from orchestrator.repl.main import run_repl

    initial_input = f"/team chat {run.id} {run.team.get_node(node).id} {arguments.call or ''}".strip()
    return run_repl(msgspec.structs.replace(build_launch_options(arguments), initial_input=initial_input))


ACTIONS: dict[str, tuple[str, Callable[..., int | None]]] = {
    "list": ("", _list_teams),
    "show": ("NAME", _show_team),
    "run": ("NAME|FILE", _run_team),
    "runs": ("[NAME]", _list_runs),
    "trace": ("RUN [NODE]", _print_trace),
    "chat": ("RUN NODE", _chat_with_node),
    "resume": ("RUN", lambda arguments, run: _run_with_progress(arguments, lambda service: service.resume_run(run))),
    "rerun": ("RUN", lambda arguments, run: _run_with_progress(arguments, lambda service: service.repeat_run(run))),
    "cancel": ("RUN", _cancel_run),
    "import": ("FILE", _import_team),
    "export": ("NAME|RUN", _export_team),
    "rename": ("NAME NEW_NAME", _rename_team),
    "delete": ("NAME", _delete_team),
    "restore": ("[NAME]", _restore_team),
}
