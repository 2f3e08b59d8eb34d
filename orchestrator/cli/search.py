"""`orchestrator search QUERY`."""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.output import print_json, print_stderr
from orchestrator.headless.stdin import read_stdin
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.text import escape_control_characters
from orchestrator.retrieval.engine import SearchEngine

MAX_RESULT_COUNT = 1000
MAX_SNIPPET_LINES = 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help="words, a name or a whole bug report; - reads it from stdin")
    parser.add_argument("-n", type=int, default=10, help="how many files to list (default: 10)")
    parser.add_argument("--json", action="store_true", help="print a list of results, best first")


def run(arguments: Namespace) -> int:
    query = read_stdin() if arguments.query == ["-"] else " ".join(arguments.query)
    if not query.strip():
        raise UsageError("The query is empty.")
    if not 1 <= arguments.n <= MAX_RESULT_COUNT:
        raise UsageError(f"-n must be from 1 to {MAX_RESULT_COUNT:,}, got {arguments.n}.")
    launch = build_launch_options(arguments)
    engine = SearchEngine(launch.workspace, launch.resolve_settings(print_stderr).embedding_model)
    engine.refresh_index()
    hits = engine.search_code(query, arguments.n)
    if arguments.json:
        print_json(msgspec.to_builtins(hits))
        return 0
    bold, reset = ("\x1b[1m", "\x1b[0m") if sys.stdout.isatty() else ("", "")
    for hit in hits:
        lines = [f"    {line}" for line in hit.snippet.split("\n") if line][:MAX_SNIPPET_LINES]
        print(
            bold + escape_control_characters(hit.location) + reset,
            escape_control_characters("\n".join(lines)),
            sep="\n",
            end="\n\n",
        )
    if not hits:
        print_stderr("Nothing matches.")
    return 0
