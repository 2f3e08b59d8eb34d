"""Open text in the user's editor or pager. prompt_toolkit's own launcher cannot remove API keys from the child."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from prompt_toolkit.application import run_in_terminal

from orchestrator.protocol.errors import UsageError
from orchestrator.workspace.platform import create_argument_lexer

DEFAULT_EDITORS = ("editor", "nano", "pico", "vi", "emacs")
DEFAULT_PAGERS = ("less", "more")


async def edit_text(text: str, environment: Mapping[str, str]) -> str | None:
    """Return the edited `text`, or None if the editor exits with an error."""
    argv = _find_program(("VISUAL", "EDITOR"), DEFAULT_EDITORS, environment)
    edited_text = await _run_on_file(argv, "draft.md", text, environment)
    return None if edited_text is None else edited_text.removesuffix("\n")


async def page_text(text: str, environment: Mapping[str, str]) -> None:
    await _run_on_file(_find_program(("PAGER",), DEFAULT_PAGERS, environment), "output.txt", text, environment)


def _find_program(variables: Sequence[str], defaults: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    for line in (*(environment.get(name, "") for name in variables), *defaults):
        try:
            argv = list(create_argument_lexer(line))
        except ValueError as error:
            raise UsageError(f"Cannot parse {' or '.join(variables)}: {error} in {line!r}.") from None
        if argv and shutil.which(argv[0]):
            return argv
    raise UsageError(f"Set {variables[-1]} to an installed program: none of {', '.join(defaults)} was found.")


async def _run_on_file(argv: list[str], name: str, text: str, environment: Mapping[str, str]) -> str | None:
    with tempfile.TemporaryDirectory(prefix="orchestrator-") as directory:
        path = Path(directory, name)
        path.write_text(text, "utf-8", "surrogateescape")
        # The terminal sends Ctrl+C to both processes. Unlike SIG_IGN, a handler is not inherited.
        previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            exit_code = await run_in_terminal(lambda: subprocess.call([*argv, path], env=environment), in_executor=True)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        return None if exit_code else path.read_text("utf-8", "surrogateescape")
