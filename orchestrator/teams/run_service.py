"""Start, resume and cancel team runs, and notify listeners of log entries and team edits."""

import asyncio
import shlex
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from orchestrator.protocol.effects import Run as RunCommand
from orchestrator.protocol.errors import PermissionDeniedError, UsageError
from orchestrator.protocol.messages import Json
from orchestrator.teams.graph import Team
from orchestrator.teams.host import Host
from orchestrator.teams.identity import to_slug
from orchestrator.teams.run_log import Entry, Run
from orchestrator.teams.run_store import RunStore
from orchestrator.teams.scheduler import Execution, Listener
from orchestrator.teams.team_store import TeamStore

RUN_TOOL = "run_workflow"


def create_run_effect(team: str) -> RunCommand:
    """Return the effect of running `team`. The permission gate treats node code as a command."""
    return RunCommand(f"orchestrator team run {shlex.quote(to_slug(team))}")


class RunService:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.teams, self.runs = TeamStore(host.context.workspace), RunStore(host.context.workspace)
        self.entry_listeners: list[Listener] = []
        self.edit_listeners: list[Callable[[str], None]] = []
        """Listeners that are called with the name of each edited team."""
        self.get_fallback_model: Callable[[], str | None] = lambda: None
        """Called when a run starts, for its `Host.fallback_model`."""
        self.active_runs: dict[str, tuple[Run, asyncio.Task[Run]]] = {}

    def get_run(self, reference: str) -> Run:
        return self.active_runs[reference][0] if reference in self.active_runs else self.runs.load_run(reference)

    async def start(
        self,
        team: Team,
        inputs: Json,
        *,
        source: Path | None = None,
        resumed_run: Run | None = None,
        sandboxed: bool | None = None,
        call_id: str = "",
    ) -> Run:
        """Start a run in the background. If `sandboxed` is None, authorize it as a request from the user."""
        team.check_runnable()
        team.check_inputs(inputs)
        host = replace(self.host, fallback_model=self.get_fallback_model())
        sandboxed = await self.authorize_run(team) if sandboxed is None else sandboxed
        run = resumed_run or self.runs.create_run()
        run.source, run.call_id = source, call_id
        execution = Execution(host, run, team, inputs, self._notify_entry, sandboxed=sandboxed)
        self.active_runs[run.id] = run, (task := asyncio.create_task(execution.execute_run()))
        task.add_done_callback(lambda _: self.active_runs.pop(run.id))
        await asyncio.sleep(0)  # Let the task start, so that cancelling it records the run's end.
        return run

    async def authorize_run(self, team: Team) -> bool:
        """Authorize a user's run and return whether to sandbox it. It is approved unless the gate denies it."""
        try:
            effect = create_run_effect(team.name)
            return await self.host.gate.with_auto_approval().authorize_call(RUN_TOOL, effect.command, [effect])
        except PermissionDeniedError as refusal:
            raise UsageError(f"Refused: running a team {refusal.reason}.") from None

    async def resume_run(self, reference: str) -> Run:
        """Resume a run. Finished nodes keep their code; the others use the current version of the source team."""
        run = self.get_run(reference)
        if run.status in ("running", "success"):
            raise UsageError(f"The run {run.id} {'is still running' if run.status == 'running' else 'has succeeded'}.")
        team = run.team
        if current_team := self.teams.reload_team(team, run.source):
            finished = {node.id: node for node in team.nodes if run.nodes[node.id].is_finished}
            nodes = [
                replace(node, code=finished[node.id].code) if node.id in finished else node
                for node in current_team.nodes
            ]
            team = replace(current_team, nodes=nodes)
        return await self.start(team, run.inputs, source=run.source, resumed_run=run)

    async def repeat_run(self, reference: str) -> Run:
        run = self.get_run(reference)
        name = self.teams.find_name(run.team.id, run.team.name) or run.team.name
        return await self.start(replace(run.team, name=name), run.inputs, source=run.source)

    async def wait_for_run(self, run: Run) -> Run:
        """Wait until `run` ends. Cancelling the wait cancels the run."""
        return await self.active_runs[run.id][1] if run.id in self.active_runs else run

    def cancel(self, reference: str) -> None:
        if reference in self.active_runs:
            if not (task := self.active_runs[reference][1]).cancelling():
                task.cancel()
        else:
            self.runs.cancel(reference)

    def notify_edit(self, name: str) -> None:
        for listener in list(self.edit_listeners):
            listener(name)

    async def close(self) -> None:
        tasks = [task for _, task in self.active_runs.values()]
        for run_id in self.active_runs:
            self.cancel(run_id)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _notify_entry(self, run: Run, entry: Entry) -> None:
        for listener in list(self.entry_listeners):
            listener(run, entry)
