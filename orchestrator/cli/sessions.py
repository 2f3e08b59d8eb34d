"""`orchestrator sessions`."""

from argparse import ArgumentParser, Namespace

from orchestrator.headless.output import print_json, print_stderr
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import escape_control_characters
from orchestrator.sessions.metadata import SessionMetadata
from orchestrator.sessions.search import search_sessions
from orchestrator.sessions.store import SessionStore
from orchestrator.workspace.paths import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="include the sessions of every directory")
    parser.add_argument("--grep", metavar="TEXT", help="list only sessions that contain this text, in any case")
    parser.add_argument("--json", action="store_true", help="print the sessions as a JSON array")


def run(arguments: Namespace) -> int:
    store = SessionStore(Workspace("."), print_stderr)
    if arguments.grep is None:
        rows = [(metadata, "") for metadata in store.list_sessions(all_workspaces=arguments.all)]
    elif arguments.grep.strip():
        rows = list(search_sessions(store.list_files(all_workspaces=arguments.all), arguments.grep))
    else:
        raise UsageError("The --grep text is empty.")
    if arguments.json:
        print_json([_convert_to_json(*row) for row in rows])
    elif rows:
        print(escape_control_characters("\n".join(_format_row(*row, shows_workspace=arguments.all) for row in rows)))
    else:
        location = "" if arguments.all else " in this directory"
        print_stderr(
            f"No session{location} contains {arguments.grep!r}."
            if arguments.grep
            else f"There are no sessions{location} yet."
        )
    return 0


def _convert_to_json(metadata: SessionMetadata, excerpt: str) -> Json:
    return {
        "id": metadata.path.stem,
        "name": metadata.name,
        "title": metadata.title,
        "file": str(metadata.path),
        "modified": metadata.modified,
        "workspace": metadata.workspace,
        "headless": metadata.is_headless,
    } | ({"match": excerpt} if excerpt else {})


def _format_row(metadata: SessionMetadata, excerpt: str, *, shows_workspace: bool) -> str:
    reference, modified, title = metadata.display_row
    workspace = ""
    if shows_workspace:  # A name resolves only in its own workspace, and an id in any.
        reference, workspace = metadata.path.stem, metadata.workspace
        title = f"{metadata.name}: {title}" if metadata.name else title
    columns = [f"{reference:<24}", modified, workspace, "[headless]" if metadata.is_headless else "", title]
    return "  ".join(filter(None, columns)) + (f"\n    {excerpt}" if excerpt else "")
