"""Find the paths that a command line names as written or removed."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.permissions.shell.operands import get_operand_action
from orchestrator.permissions.shell.syntax import Redirect, parse_script
from orchestrator.permissions.shell.words import Word
from orchestrator.permissions.shell.wrappers import get_program_name, iterate_wrapped_commands
from orchestrator.protocol.effects import Run
from orchestrator.workspace.paths import Workspace


def find_write_targets(workspace: Workspace, run: Run) -> list[Path]:
    """Return the paths that `run` writes or removes, for undo. The gate must not rely on this incomplete list."""
    directory, paths = workspace.resolve(run.cwd), []
    for step in parse_script(run.command).steps:
        if isinstance(step, Redirect):
            paths += [directory / name for name in _expand_words([step.target], directory) if step.is_write]
        elif len(step.words) == 2 and step.words[0].value == "cd" and step.words[1].value:
            directory = workspace.resolve(directory / step.words[1].value)
        elif step.words:
            paths += [
                path for words in iterate_wrapped_commands(step.words) for path in _find_operands(words, directory)
            ]
    located = (each for path in paths for each in (workspace.resolve_no_follow(path), workspace.resolve(path)))
    return [path for path in dict.fromkeys(located) if not path.is_relative_to("/dev")]


def _find_operands(words: list[Word], directory: Path) -> Iterator[Path]:
    program, arguments = get_program_name(words), _expand_words(words[1:], directory)
    if get_operand_action(program, arguments) == "read":
        return
    paths = [directory / argument for argument in arguments if argument and not argument.startswith("-")]
    if program in ("cp", "install", "ln", "mv") and paths:
        *sources, destination = paths
        yield from sources if program == "mv" else ()
        yield from [destination / source.name for source in sources] if os.path.isdir(destination) else [destination]
    else:
        yield from paths


def _expand_words(words: list[Word], directory: Path) -> list[str]:
    return [value for word in words for value in word.expand_glob(directory) or ()]
