"""`orchestrator undo`."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.reporter import Reporter
from orchestrator.protocol.text import escape_control_characters
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.signals import run_until_stopped


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--redo", action="store_true", help="revert the latest undo")
    group.add_argument("--all", action="store_true", help="also revert changes that cannot be attributed to the agent")


def run(arguments: Namespace) -> int:
    return run_until_stopped(
        _run_undo(SessionController(build_launch_options(arguments), Reporter(as_json=False)), arguments)
    )


async def _run_undo(controller: SessionController, arguments: Namespace) -> int:
    async with controller:
        if arguments.redo:
            outcome = await controller.undo.redo_latest_undo(controller.session)
        else:
            outcome = await controller.undo.undo_latest_step(controller.session, include_unattributed=arguments.all)
    print(escape_control_characters(str(outcome)))
    if outcome.unattributed:
        print("To revert those too, run: orchestrator undo --all")
    return 1 if outcome.is_failure else 0
