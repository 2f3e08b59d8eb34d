"""`orchestrator replay SESSION`."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.output import print_stderr
from orchestrator.headless.reporter import Reporter
from orchestrator.protocol.text import format_count
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.sessions.transcript import Recording


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", help="an id, a saved name or a file")
    parser.add_argument("--apply", action="store_true", help="reapply its changes in this directory")
    parser.add_argument("--verbose", action="store_true", help="show tool output in full")


def run(arguments: Namespace) -> int:
    controller = SessionController(build_launch_options(arguments), Reporter(as_json=False))
    path = controller.store.find_session(arguments.session)
    recording = Recording(path.stem, controller.store.load_entries(path))
    if arguments.apply:
        return run_until_stopped(_apply_recording(controller, recording))
    from orchestrator.repl.replay import print_messages

    print_messages(recording.messages, verbose=arguments.verbose)
    return 0


async def _apply_recording(controller: SessionController, recording: Recording) -> int:
    async with controller:
        change_count = await controller.apply_recording(recording)
    suffix = (
        " Turns that were undone were skipped." if len(recording.effective_messages) < len(recording.messages) else ""
    )
    print_stderr(f"Applied {format_count(change_count, 'change')}.{suffix}")
    return 0
