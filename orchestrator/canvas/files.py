"""Resolve the files that the canvas may show."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from orchestrator.protocol.errors import UsageError
from orchestrator.runtime.controller import SessionController
from orchestrator.workspace.sensitive import is_restricted

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
VIEWABLE_IMAGE_SUFFIXES = (*IMAGE_SUFFIXES, ".svg")
HTML_SUFFIXES = (".html", ".htm")


def get_search_directories(controller: SessionController, run: str) -> list[Path]:
    """Return the base directories of a relative path, in order of precedence."""
    root = controller.workspace.root
    return [controller.teams.runs.root / run / "work", root] if run else [root]


def resolve_url_path(url: str, directory: Path | str = "") -> str:
    """Return the file path of the relative `url` in `directory`, without its query and fragment."""
    return str(Path(directory, unquote(re.split(r"[?#]", url.strip())[0])))


def resolve_viewable_file(controller: SessionController, name: str, run: str = "") -> Path:
    """Resolve `name` in the working directory of `run`, then in the workspace. Reject secret and denied files."""
    runs, workspace = controller.teams.runs.root.resolve(), controller.workspace
    with suppress(ValueError, OSError, RuntimeError):
        for base in get_search_directories(controller, run):
            path = workspace.resolve(base / Path(name).expanduser())
            is_run_file = path.is_relative_to(runs) and path.relative_to(runs).parts[1:2] == ("work",)
            is_allowed = is_run_file or (workspace.contains_path(path) and not path.is_relative_to(runs.parents[1]))
            if is_allowed and path.is_file() and not is_restricted(path, controller.is_read_denied):
                return path
    raise UsageError(f"Cannot show {name}: only non-secret files in the workspace or its runs are viewable.")
