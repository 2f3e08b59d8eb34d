"""Execute a team: start each node once its predecessors have finished, and log every state change."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from orchestrator.permissions.sandbox_policy import build_sandbox_limits
from orchestrator.protocol.effects import Unknown
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.events import Notice
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import replace_surrogates, truncate_middle
from orchestrator.sessions.journal import Journal
from orchestrator.teams import run_log
from orchestrator.teams.graph import Edge, Node, Team
from orchestrator.teams.host import Host
from orchestrator.teams.pool import NodePool
from orchestrator.teams.port_types import find_type_mismatch
from orchestrator.teams.process import NodeError, NodeProcess, RunProcesses
from orchestrator.teams.run_log import Entry, Run, RunStatus
from orchestrator.teams.run_store import CANCEL_FILENAME, LOG_FILENAME

if TYPE_CHECKING:
    from orchestrator.teams.agent_calls import AgentCallHandler
    from orchestrator.teams.tool_calls import ToolCallHandler

POLL_SECONDS = 0.2
MAX_TRACE_CHARS = 4000

Listener = Callable[[Run, Entry], None]


class Execution:
    """One execution of a new or resumed run. It holds the run's lock from construction until `execute_run` returns."""

    def __init__(self, host: Host, run: Run, team: Team, inputs: Json, listener: Listener, *, sandboxed: bool) -> None:
        workspace, settings = host.context.workspace, host.context.settings
        # A separate process manager, so that the run's commands end with the run.
        processes = RunProcesses(workspace, settings.credentials, lambda: build_sandbox_limits(workspace, settings))
        host = replace(host, context=replace(host.context, processes=processes))
        self.run, self._host, self._listener, self._sandboxed = run, host, listener, sandboxed
        self._journal = Journal(
            run.directory / LOG_FILENAME, lambda text: host.emit(Notice(text)), host.context.settings.secrets
        )
        try:
            self._journal.open_file()
        except UsageError:
            raise UsageError(f"The run {run.id} is still running.") from None
        run.workdir.mkdir(exist_ok=True)
        (run.directory / CANCEL_FILENAME).unlink(missing_ok=True)
        self._pool = NodePool(
            partial(NodeProcess, host.context, run.workdir, self._handle_call, self._append_log, sandboxed)
        )
        self._undo_recording = AsyncExitStack()
        self._started = time.monotonic()
        self._error = ""
        if not run.created:
            preview = run_log.format_inputs_preview(inputs, settings.secrets)
            self._record_entry(run_log.RunHeader(run_log.VERSION, team.name, time.time(), team.id, preview))
        self._record_entry(run_log.RunStarted(team, inputs, replace_surrogates(str(run.source or ""))))

    async def execute_run(self) -> Run:
        """Run the nodes and record the outcome. Cancelling this coroutine cancels the run."""
        status: RunStatus = "cancelled"
        scheduler_task = asyncio.create_task(self._schedule_nodes())
        try:
            while not scheduler_task.done() and not (self.run.directory / CANCEL_FILENAME).exists():
                await asyncio.wait([scheduler_task], timeout=POLL_SECONDS)
            if scheduler_task.done():
                scheduler_task.result()
                status = "error" if self._error else "success"
        except (OrchestratorError, OSError) as error:
            status, self._error = "error", describe_error(error)
        finally:
            scheduler_task.cancel()
            await asyncio.wait([scheduler_task])
            async with self._undo_recording:
                await self._finalize_run(status, time.monotonic() - self._started)
        return self.run

    async def _finalize_run(self, status: RunStatus, seconds: float) -> None:
        try:
            await self._pool.close(whole_tree=status != "success")
            await self._host.context.processes.close()
        finally:  # Record the end even if cleanup is cancelled.
            cost, total_seconds = self.run.usage.cost, self.run.seconds + seconds
            self._record_entry(run_log.RunEnded(status, self._error[:2000], seconds, cost, total_seconds))
            self._journal.close()

    async def _schedule_nodes(self) -> None:
        await self._pool.start()  # The interpreter loads during undo's snapshot. It has no node code yet.
        await self._undo_recording.enter_async_context(self._host.record_changes(self.run.id, [Unknown()]))
        team = self.run.team
        sorter, nodes, incoming = team.create_sorter(), team.nodes_by_id, team.incoming_edges

        async def visit_node(key: str) -> None:
            if not self.run.nodes[key].is_finished and not self._error:
                await self._run_node(nodes[key], self._collect_inputs(nodes[key], incoming[key]))
            if not self._error:
                sorter.done(key)
                start_ready_nodes()

        def start_ready_nodes() -> None:
            for key in sorter.get_ready():
                task_group.create_task(visit_node(key))

        async with asyncio.TaskGroup() as task_group:
            start_ready_nodes()

    def _collect_inputs(self, node: Node, edges: list[Edge]) -> Json:
        values: Json = dict.fromkeys([*(port.name for port in node.inputs), *(edge.to_input for edge in edges)])
        values |= self.run.inputs if node.id == self.run.team.input_node_id else {}
        for edge in edges:
            if (value := self.run.nodes[edge.from_node_id].outputs.get(edge.from_output)) is not None:
                values[edge.to_input] = value
        return values

    async def _run_node(self, node: Node, inputs: Json) -> None:
        null_outputs: Json = dict.fromkeys(port.name for port in node.outputs)
        if any(port.required and inputs[port.name] is None for port in node.inputs):
            self._record_entry(run_log.NodeEnded(node.id, "skipped", null_outputs))
            return
        started = time.monotonic()
        self._record_entry(run_log.NodeStarted(node.id, inputs))
        try:
            outputs = null_outputs | await self._run_with_retries(node, inputs)
        except (NodeError, UsageError) as error:  # UsageError: its process could not start.
            self._error = self._error or f"The node {node.name} failed: {error}"
            self._record_entry(
                run_log.NodeEnded(node.id, "error", error=str(error), seconds=time.monotonic() - started)
            )
            return
        for port in node.outputs:
            if mismatch := find_type_mismatch(port, outputs[port.name]):
                self._append_log(node, f"warning: the output {port.name} should be {port.type_hint}. {mismatch}.")
        self._record_entry(run_log.NodeEnded(node.id, "success", outputs, seconds=time.monotonic() - started))

    async def _run_with_retries(self, node: Node, inputs: Json) -> Json:
        for retry in range(1, node.retries + 1):
            try:
                return await self._pool.run_node(node, inputs)
            except NodeError as error:
                if self._error or not self._pool.can_run(node):
                    raise
                self._append_log(node, f"{error}\nRetry {retry} of {node.retries}.")
        return await self._pool.run_node(node, inputs)

    async def _handle_call(self, node: Node, kind: str, arguments: Json) -> Any:
        if kind == "agent":
            return await self._agent_handler.handle_call(node, arguments)
        outcome: Any = "cancelled"
        try:
            outcome = await self._tool_handler.handle_call(**arguments)
            return outcome
        except Exception as error:
            outcome = f"Error: {describe_error(error)}"
            raise
        finally:
            traced_arguments = _format_trace_value([*arguments["positional"], *filter(None, [arguments["named"]])])
            self._record_entry(
                run_log.ToolCalled(node.id, arguments["name"], traced_arguments, _format_trace_value(outcome))
            )

    @cached_property
    def _agent_handler(self) -> "AgentCallHandler":
        from orchestrator.teams.agent_calls import AgentCallHandler

        return AgentCallHandler(self._host, self.run, self._record_entry)

    @cached_property
    def _tool_handler(self) -> "ToolCallHandler":
        from orchestrator.teams.tool_calls import ToolCallHandler

        return ToolCallHandler(self._host, self.run, sandboxed=self._sandboxed)

    def _append_log(self, node: Node, text: str) -> None:
        self._record_entry(run_log.NodeLogged(node.id, text))

    def _record_entry(self, entry: Entry) -> None:
        self._journal.append_entries(entry)
        self.run.apply_entry(entry)
        if not isinstance(entry, run_log.RunHeader):  # The run has no graph until the entry after the header.
            self._listener(self.run, entry)


def _format_trace_value(value: Any) -> str:
    return truncate_middle(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), MAX_TRACE_CHARS)
