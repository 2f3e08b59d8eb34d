"""`orchestrator fix [DESCRIPTION]`."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.turn import run_and_report
from orchestrator.protocol.errors import UsageError
from orchestrator.runtime.controller import SessionController


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("description", nargs="?", default="", help="the problem (default: the failing tests)")
    parser.add_argument(
        "--attempts", metavar="N", type=int, help="how many candidates to sample (default: repair_attempts)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON event a line")


def run(arguments: Namespace) -> int:
    if arguments.attempts is not None and arguments.attempts < 1:
        raise UsageError(f"--attempts must be at least 1, got {arguments.attempts}.")

    async def run_repair(controller: SessionController) -> bool:
        controller.start()
        return await controller.submit_repair(arguments.description, arguments.attempts)

    return run_and_report(lambda: build_launch_options(arguments), run_repair, as_json=arguments.json, timeout=None)
