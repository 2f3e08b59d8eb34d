"""Submit team runs to a Dask cluster. Each worker uses its own directory, settings and API keys."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.messages import Json
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.teams.batch import RunRow
from orchestrator.teams.graph import Team
from orchestrator.workspace.paths import Workspace

CONNECT_TIMEOUT_SECONDS = 10


@asynccontextmanager
async def connect_to_cluster(address: str, team: Team) -> AsyncIterator[tuple[RunRow, int]]:
    """Yield a function that runs one row on the cluster, and the cluster's thread count."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--scheduler needs the `cluster` extra. In a clone: uv tool install ".[cluster]"') from None
    try:
        client = await Client(address, asynchronous=True, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OrchestratorError(f"Cannot reach the scheduler at {address}: {describe_error(error)}") from None

    async def run_row(row: Json) -> Json:
        try:
            return dict(
                await client.submit(run_on_worker, msgspec.json.encode(team), msgspec.json.encode(row), pure=False)
            )
        except Exception as error:  # For example, KilledWorker after a row crashes several workers.
            return {"type": "result", "run": None, "status": "error", "outputs": {}, "error": describe_error(error)}

    try:
        yield run_row, max(sum((await client.nthreads()).values()), 1)
    finally:
        await client.close()


def run_on_worker(team: bytes, row: bytes) -> Json:
    async def run_team() -> Json:
        async with SessionController(LaunchOptions(Workspace(".")), lambda event: None) as controller:
            teams = controller.teams
            started = await teams.start(msgspec.json.decode(team, type=Team), msgspec.json.decode(row))
            return (await teams.wait_for_run(started)).to_result()

    return asyncio.run(run_team())
