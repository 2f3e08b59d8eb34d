"""`orchestrator acp`."""

import os
import stat
from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.protocol.errors import UsageError
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.workspace.platform import limit_malloc_arenas


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> int:
    try:
        from orchestrator.acp.server import serve_acp
    except ModuleNotFoundError as error:
        raise UsageError(f'Editors need the acp extra ({error}). In a clone: uv tool install ".[acp]"') from None
    if not (_is_pipe(0) and _is_pipe(1)):
        raise UsageError(
            "This command talks to an editor over pipes. In the editor's settings, add an agent "
            "whose command is `orchestrator` and whose argument is `acp`."
        )
    limit_malloc_arenas()
    return run_until_stopped(serve_acp(build_launch_options(arguments)))


def _is_pipe(descriptor: int) -> bool:
    return stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
