"""Show the application, then import the rest of the REPL while the user types."""

import gc
from importlib import import_module

from orchestrator.repl.screen import Screen
from orchestrator.repl.startup_prompt import StartupState
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.workspace.platform import limit_malloc_arenas
from orchestrator.workspace.threads import run_in_thread

GC_THRESHOLD = 5000


def run_application(launch: LaunchOptions, startup_state: StartupState) -> int:
    screen = Screen(startup_state)
    return run_until_stopped(screen.run(lambda: _load_and_run_repl(launch, screen)))


async def _load_and_run_repl(launch: LaunchOptions, screen: Screen) -> int:
    await run_in_thread(lambda: import_module("orchestrator.repl.repl"))
    from orchestrator.repl.repl import Repl

    # Start-up deferred garbage collection, but repaints create cycles. Freezing excludes the modules from scans.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    limit_malloc_arenas()
    return await Repl(screen).run(launch)
