"""`orchestrator canvas`."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.protocol.errors import UsageError
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.workspace.platform import limit_malloc_arenas


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port", metavar="N", type=int, help="the port on 127.0.0.1 (default: 8765, or any that is free)"
    )
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")
    parser.add_argument("--keep-token", action="store_true", help="use the same token at every start")


def run(arguments: Namespace) -> int:
    try:
        from orchestrator.canvas.server import serve_canvas
    except ModuleNotFoundError as error:
        raise UsageError(f'The canvas needs its extra ({error}). In a clone: uv tool install ".[canvas]"') from None
    limit_malloc_arenas()
    options = {"open_browser": not arguments.no_open, "keep_token": arguments.keep_token}
    return run_until_stopped(serve_canvas(build_launch_options(arguments), arguments.port, **options))
