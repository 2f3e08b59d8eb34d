"""Run a conversation's inputs sequentially, in submission order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Work = Callable[[], Awaitable[T]]


class _Entry(NamedTuple):
    work: Work[Any]
    label: str
    started: "asyncio.Future[asyncio.Task[Any]]"


class InputQueue:
    def __init__(self) -> None:
        self.on_start: Callable[[str], None] = lambda label: None
        self.on_finish: Callable[[bool], object] = lambda is_cancelled: None
        """Called before the next entry starts, so it can withdraw the rest."""
        self._entries: deque[_Entry] = deque()
        self._task: asyncio.Task[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    @property
    def queued_labels(self) -> list[str]:
        """The user's text for each queued entry. Entries that the program queued have no label."""
        return [entry.label for entry in self._entries if entry.label]

    def submit_work(
        self, work: Work[T], label: str = "", *, is_first: bool = False
    ) -> "asyncio.Future[asyncio.Task[T]]":
        """Return a future for the task that will run `work`."""
        entry = _Entry(work, label, asyncio.get_running_loop().create_future())
        self._entries.appendleft(entry) if is_first else self._entries.append(entry)
        self._start_next()
        return entry.started

    async def run_work(self, work: Work[T]) -> T:
        """Queue `work` and return its result. If called from the running entry, run it immediately."""
        if asyncio.current_task() is self._task:
            return await work()
        return await (await self.submit_work(work))

    def cancel_current(self) -> None:
        if self._task and not self._task.cancelling():  # A second cancellation would interrupt its cleanup.
            self._task.cancel()

    def withdraw_all(self) -> list[str]:
        """Drop the waiting entries, and return their labels."""
        labels = self.queued_labels
        while self._entries:
            self._entries.pop().started.cancel()
        return labels

    async def close(self) -> None:
        on_finish, self.on_finish = self.on_finish, lambda is_cancelled: self.withdraw_all()
        self.withdraw_all()
        self.cancel_current()
        if self._task:
            await asyncio.wait([self._task])
        self.on_finish = on_finish

    def _start_next(self) -> None:
        while self._entries and not self._task:
            entry = self._entries.popleft()
            if not entry.started.cancelled():
                self._task = asyncio.create_task(_await_work(entry.work))
                self._task.add_done_callback(self._finish_entry)
                entry.started.set_result(self._task)
                self.on_start(entry.label)

    def _finish_entry(self, task: asyncio.Task[Any]) -> None:
        self._task = None
        self.on_finish(task.cancelled())
        self._start_next()


async def _await_work(work: Work[T]) -> T:
    return await work()
