"""`orchestrator doctor`."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.reporter import Reporter
from orchestrator.protocol.text import escape_control_characters
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.signals import run_until_stopped


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> int:
    return run_until_stopped(_run_checks(SessionController(build_launch_options(arguments), Reporter(as_json=False))))


async def _run_checks(controller: SessionController) -> int:
    has_failed = False
    async with controller:
        async for name, (status, text) in controller.check_setup():
            print(escape_control_characters(f"{status:<5} {name:<13} {text}"), flush=True)
            has_failed |= status == "FAIL"
    return int(has_failed)
