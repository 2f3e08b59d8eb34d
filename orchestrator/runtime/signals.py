"""Run a front end with graceful shutdown on SIGINT, SIGTERM and SIGHUP."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from orchestrator.workspace.platform import STOP_SIGNALS

INTERRUPTED_EXIT_CODE = 130


def run_until_stopped(main: Coroutine[Any, Any, int]) -> int:
    """Run `main` and return its exit code. A stop signal cancels it."""

    async def run_with_signal_handlers() -> int:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(main)
        for signal_number in STOP_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # Respect `nohup`.
                signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        except asyncio.CancelledError:
            return INTERRUPTED_EXIT_CODE

    return asyncio.run(run_with_signal_handlers())
