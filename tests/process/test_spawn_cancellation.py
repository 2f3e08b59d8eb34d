import asyncio

import psutil

from orchestrator.process.manager import Processes
from orchestrator.workspace.paths import Workspace
from tests.support.user import has_ended, wait_until


def test_cancelling_a_command_during_its_spawn_stops_its_children(home, project):
    async def cancel_during_spawn():
        processes, current_process = Processes(Workspace(project), ()), psutil.Process()
        earlier_children = set(current_process.children())
        task = asyncio.create_task(processes.start_shell("sleep 60 & echo $! > p; mv p pid; wait"))
        while set(current_process.children()) <= earlier_children:
            await asyncio.sleep(0)
        wait_until((project / "pid").exists)  # Blocks the event loop, so the spawn cannot complete.
        task.cancel()
        await asyncio.wait([task], timeout=10)
        await processes.close()
        assert task.cancelled()

    asyncio.run(cancel_during_spawn())
    wait_until(lambda: has_ended((project / "pid").read_text()))
