"""Run a team once per row of a file. Successful rows are stored, so repeating the command resumes the batch."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path

import msgspec

from orchestrator.config.sources import read_text
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import format_count
from orchestrator.sessions.journal import Journal, read_entries
from orchestrator.teams.graph import Team
from orchestrator.teams.run_store import RunStore
from orchestrator.teams.team_store import parse_inputs
from orchestrator.workspace.paths import Workspace, compute_digest

VERSION = 2

RunRow = Callable[[Json], Awaitable[Json]]


class FinishedRow(msgspec.Struct, tag="row"):
    version: int
    row: int
    result: Json
    team_digest: str = ""
    """Absent in version 1."""


def read_rows(path: Path, team: Team, shared: Json) -> list[Json]:
    """Parse and validate the input rows in `path`. `shared` supplies default values."""
    rows = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            rows.append(row := shared | parse_inputs(line, f"{path}, line {line_number}"))
            try:
                team.check_inputs(row)
            except UsageError as error:
                raise UsageError(f"{path}, line {line_number}: {error}") from None
    if not rows:
        raise UsageError(f"{path} has no rows. Expected one JSON object per line.")
    return rows


def compute_team_digest(team: Team) -> str:
    """Hash what determines a successful result, excluding ids, layout, descriptions, `timeout` and `retries`."""
    indexes: dict[str | None, int] = {node.id: index for index, node in enumerate(team.nodes)}
    nodes = [(node.name, node.code, node.inputs, node.outputs) for node in team.nodes]
    edges = [(indexes[e.from_node_id], e.from_output, indexes[e.to_node_id], e.to_input) for e in team.edges]
    endpoints = indexes.get(team.input_node_id), indexes.get(team.output_node_id)
    return compute_digest(msgspec.json.encode([nodes, edges, endpoints]))


def _get_team_digest(entry: FinishedRow, runs: RunStore) -> str:
    """Return the row's team digest. For a version 1 row, compute it from the run's log, or return "" without one."""
    try:
        return entry.team_digest or compute_team_digest(runs.load_run(entry.result["run"]).team)
    except UsageError:
        return ""


class Batch:
    def __init__(self, workspace: Workspace, team: Team, rows: list[Json], warn: Callable[[str], None]) -> None:
        path = workspace.state_directory / "batches" / f"{compute_digest(json.dumps([team.name, rows]).encode())}.jsonl"
        self._rows, self._journal = rows, Journal(path, warn)
        self._journal.open_file()
        self._team_digest, runs = compute_team_digest(team), RunStore(workspace)
        stored = list(filter(None, read_entries(path, msgspec.json.Decoder(FinishedRow))))
        self.stored_results = {
            entry.row: entry.result for entry in stored if _get_team_digest(entry, runs) == self._team_digest
        }
        if stale_count := len({entry.row for entry in stored} - self.stored_results.keys()):
            warn(
                f"Running {format_count(stale_count, 'finished row')} again: "
                "the team may have changed since the last run."
            )

    async def run_rows(self, run_row: RunRow, jobs: int, progress: Callable[[int, int], None]) -> AsyncGenerator[Json]:
        """Yield results in row order. Delete the batch's journal once every row has succeeded."""
        loop, done_count, has_failed = asyncio.get_running_loop(), len(self.stored_results), False
        futures: dict[int, asyncio.Future[Json]] = {
            n: loop.create_future() for n in range(len(self._rows)) if n not in self.stored_results
        }
        pending_indexes = iter(list(futures))

        async def run_worker() -> None:
            nonlocal done_count
            for index in pending_indexes:
                try:
                    result = await run_row(self._rows[index])
                except Exception as error:
                    futures[index].set_exception(error)
                    return
                if result["status"] == "success":
                    self._journal.append_entries(FinishedRow(VERSION, index, result, self._team_digest))
                futures[index].set_result(result)
                progress(done_count := done_count + 1, len(self._rows))

        workers = [asyncio.create_task(run_worker()) for _ in range(min(jobs, len(futures)))]
        try:
            for index in range(len(self._rows)):
                result = self.stored_results.get(index) or await futures[index]
                futures.pop(index, None)
                has_failed |= result["status"] != "success"
                yield {"row": index + 1} | result
            if not has_failed:
                self._journal.close()
                self._journal.path.unlink()
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            self._journal.close()
