"""Run teams from the command line."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path

from orchestrator.headless.output import print_json, print_stderr
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import escape_control_characters
from orchestrator.runtime.controller import SessionController
from orchestrator.teams import run_log
from orchestrator.teams.graph import Team
from orchestrator.teams.run_log import Entry, Run
from orchestrator.teams.service import TeamService
from orchestrator.teams.text_format import STATUS_SYMBOLS

DEFAULT_LOCAL_JOBS = 4


class RunReporter:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json, self._labels = as_json, dict[str, str]()

    def __call__(self, run: Run, entry: Entry) -> None:
        match entry:
            case run_log.RunStarted(team):
                self._labels = team.get_labels()
                self._print_event({"type": "run", "run": run.id}, f"Run {run.id}")
            case run_log.NodeStarted(node) if self._as_json:
                self._print_event({"type": "node", "node": self._labels[node], "status": "running"}, "")
            case run_log.NodeLogged(node, text):
                self._print_event(
                    {"type": "log", "node": self._labels[node], "text": text}, f"  {self._labels[node]}: {text}"
                )
            case run_log.NodeEnded(node, status, _, _, seconds):
                line = f"{STATUS_SYMBOLS[status]} {self._labels[node]}: {status}" + (
                    f" in {seconds:.1f} s" if seconds >= 0.05 else ""
                )
                self._print_event({"type": "node", "node": self._labels[node], "status": status}, line)

    def _print_event(self, event: Json, line: str) -> None:
        with suppress(OSError):  # The run continues and is stored even if the output pipe is closed.
            print_json(event) if self._as_json else print_stderr(line)


async def run_team(
    controller: SessionController, start: Callable[[TeamService], Awaitable[Run]], *, as_json: bool
) -> int:
    async with controller:
        service = controller.teams
        service.entry_listeners.append(RunReporter(as_json=as_json))
        run = await start(service)
        with suppress(asyncio.CancelledError):
            await service.wait_for_run(run)
    if run.status != "success":
        print_stderr(f"error: {run.error or 'The run was cancelled.'}\nResume with: orchestrator team resume {run.id}")
    if as_json:
        print_json(run.to_result())
    elif run.status == "success":
        (first, *others) = run.outputs.values() or [None]
        text = first if isinstance(first, str) and not others else json.dumps(run.outputs, indent=2, ensure_ascii=False)
        print(escape_control_characters(text) if sys.stdout.isatty() else text)
    return int(run.status != "success")


async def run_batch(
    controller: SessionController,
    team: Team,
    source: Path,
    file: Path,
    shared_inputs: Json,
    jobs: int | None,
    scheduler: str | None,
) -> int:
    from orchestrator.runtime.progress import open_progress_bars
    from orchestrator.teams.batch import Batch, RunRow, read_rows

    team.check_runnable()
    rows, failure_count = read_rows(file, team, shared_inputs), 0
    async with controller, AsyncExitStack() as stack:
        service = controller.teams

        async def run_locally(row: Json) -> Json:
            return (await service.wait_for_run(await service.start(team, row, source=source))).to_result()

        run_row: RunRow = run_locally
        worker_count = DEFAULT_LOCAL_JOBS
        if scheduler:
            from orchestrator.runtime.cluster import connect_to_cluster

            await service.authorize_run(team)
            run_row, worker_count = await stack.enter_async_context(connect_to_cluster(scheduler, team))
        batch = Batch(controller.workspace, team, rows, controller.emit_warning)
        if batch.stored_results:
            print_stderr(f"Resuming: {len(batch.stored_results):,} of {len(rows):,} rows succeeded before.")
        bar = stack.enter_context(open_progress_bars())("Rows")
        async for result in await stack.enter_async_context(
            aclosing(batch.run_rows(run_row, jobs or worker_count, bar))
        ):
            failure_count += result["status"] != "success"
            print_json(result)
    if failure_count:
        print_stderr(f"error: {failure_count:,} of {len(rows):,} rows failed. The same command runs those again.")
    return int(failure_count > 0)
