"""Run blocking code without delaying an interrupt or process exit, which `asyncio.to_thread` would."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

MAX_IDLE_THREAD_COUNT = 4
"""Threads are reused, because starting one takes a tenth of a tool call."""
_idle_inboxes: list[_Inbox] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_inboxes.clear)


async def run_in_thread(function: Callable[[], T], *, grace: float = 0) -> T:
    """Run `function` on a daemon thread. If cancelled, wait up to `grace` seconds for it to finish."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle_inboxes.pop()
    except IndexError:
        threading.Thread(target=_serve_inbox, args=[inbox := _Inbox()], daemon=True).start()
    result = asyncio.wrap_future(future)
    inbox.put((function, future))
    try:
        return await result
    except asyncio.CancelledError:
        wait([future], grace)
        raise


def _serve_inbox(inbox: _Inbox) -> None:
    while True:
        _run_function(*inbox.get())
        if len(_idle_inboxes) >= MAX_IDLE_THREAD_COUNT:
            return
        _idle_inboxes.append(inbox)


def _run_function(function: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error if isinstance(error, Exception) else RuntimeError(f"Thread raised {error!r}."))
