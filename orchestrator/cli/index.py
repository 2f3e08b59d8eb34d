"""`orchestrator index`: build the full index, downloading the embedding model if necessary."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import suppress

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.output import print_stderr
from orchestrator.protocol.text import format_count
from orchestrator.retrieval.embedder import ModelUnavailableError, download_model, is_downloaded
from orchestrator.retrieval.engine import SearchEngine
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.platform import lower_priority


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--no-vectors", action="store_true", help="index words and definitions only")
    parser.add_argument("--rebuild", action="store_true", help="discard the existing index first")
    parser.add_argument("--background", metavar="MODEL", help=SUPPRESS)


def run(arguments: Namespace) -> int:
    if arguments.background is not None:
        lower_priority()
        engine = SearchEngine(Workspace("."), arguments.background or None)
        engine.refresh_index()
        engine.parse_pending_files()
        with suppress(ModelUnavailableError):
            engine.embed_pending_files()
        return 0

    from orchestrator.runtime.progress import open_progress_bars

    launch = build_launch_options(arguments)
    model = launch.resolve_settings(print_stderr).embedding_model
    engine = SearchEngine(launch.workspace, model)
    if arguments.rebuild:
        engine.index.delete_storage()
    with open_progress_bars() as bar:
        engine.refresh_index(progress=bar("Words"))
        engine.parse_pending_files(bar("Definitions"))
    if model and not arguments.no_vectors:
        try:
            if not is_downloaded(model):
                print_stderr(f"Downloading the embedding model {model}.")
                download_model(model)
            lower_priority()
            with open_progress_bars() as bar:
                engine.embed_pending_files(bar("Vectors"))
        except ModelUnavailableError as error:
            print_stderr(f"warning: {error} Search works without it, by words and definitions.")
    files, symbols, embedded = engine.get_counts()
    print(
        f"Indexed {format_count(files, 'file')} and {format_count(symbols, 'definition')}. "
        f"Files with vectors: {embedded:,}."
    )
    return 0
