"""Assign nodes to processes. Threads cannot be killed, so a node with a timeout gets an exclusive process."""

import asyncio
import os
from collections.abc import Callable

from orchestrator.protocol.messages import Json
from orchestrator.teams.graph import Node
from orchestrator.teams.process import NodeProcess

MAX_EXCLUSIVE_PROCESSES = 64


class NodePool:
    """Nodes without a timeout share one process. Exclusive processes start on demand and are reused."""

    def __init__(self, create_process: Callable[[], NodeProcess]) -> None:
        self._create_process = create_process
        self._shared = create_process()
        self._exclusive: list[NodeProcess] = []
        self._idle: list[NodeProcess] = []
        self._running_slots = asyncio.Semaphore(MAX_EXCLUSIVE_PROCESSES)
        # Start-ups are queued, so that most nodes of a wide graph reuse an idle process.
        self._startup_slots = asyncio.Semaphore(os.cpu_count() or 1)

    async def start(self) -> None:
        await self._shared.start()

    def can_run(self, node: Node) -> bool:
        return node.timeout is not None or not self._shared.exit_reason

    async def run_node(self, node: Node, inputs: Json) -> Json:
        """Return the node's outputs, or raise NodeError."""
        if node.timeout is None:
            return await self._shared.run(node, inputs)
        async with self._running_slots:
            process = await self._acquire_process()
            try:
                return await process.run(node, inputs)
            finally:
                self._idle.append(process)

    async def close(self, *, whole_tree: bool) -> None:
        await asyncio.gather(
            self._shared.close(whole_tree=whole_tree),
            *(process.close(whole_tree=whole_tree or process.has_background_work) for process in self._exclusive),
        )

    async def _acquire_process(self) -> NodeProcess:
        async with self._startup_slots:
            for process in [each for each in self._idle if each.exit_reason]:
                self._idle.remove(process)
                await process.close(whole_tree=False)
                self._exclusive.remove(process)
            # A timeout would also kill what an earlier node left running in the process, so those are a last resort.
            is_full = len(self._exclusive) >= MAX_EXCLUSIVE_PROCESSES
            for process in sorted(self._idle, key=lambda each: each.has_background_work):
                if not process.exit_reason and (is_full or not process.has_background_work):
                    self._idle.remove(process)
                    return process
            self._exclusive.append(process := self._create_process())
            await process.start(exclusive=True)
            return process
