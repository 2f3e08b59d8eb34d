"""Tools and slash commands from the user's files and from installed packages."""

import atexit
import gc
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from orchestrator.protocol.errors import describe_error
from orchestrator.tools.definition import Tool
from orchestrator.tools.registry import Registry
from orchestrator.workspace.paths import compute_digest

ENTRY_POINT_GROUP = "orchestrator.tools"
LOAD_TIMEOUT_SECONDS = 20


class SlashCommand(Struct, frozen=True):
    name: str
    summary: str
    function: Callable[[str], Any]


def command(function: Callable[[str], Any]) -> SlashCommand:
    """Create a slash command. `function` receives the text after the name, and returns a message for the model."""
    summary = (inspect.getdoc(function) or "").partition("\n")[0].rstrip(".")
    return SlashCommand("/" + function.__name__.replace("_", "-"), summary, function)


def load_plugins(files: Iterable[Path], registry: Registry, warn: Callable[[str], None]) -> list[SlashCommand]:
    """Add the plugins' tools to `registry` and return their commands. A broken plugin is reported and skipped."""
    commands = []
    loaders: dict[str, Callable[[], object]] = {str(file): partial(_import_file, file) for file in files}
    for source, load in (loaders | dict(_iterate_entry_points())).items():
        _require_collection_at_exit()
        try:
            exports = _load_with_timeout(load)
        except Exception as error:
            warn(f"Skipped the plugin {source}: {describe_error(error)}")
            continue
        for each in exports:
            if isinstance(each, SlashCommand):
                commands.append(each)
            elif each.name in registry:
                warn(f"Skipped the tool {each.name} of {source}: that name is taken.")
            else:
                registry.add_tool(each)
    return commands


@cache
def _require_collection_at_exit() -> None:
    """A file that a plugin leaves open is flushed only if it is collected, which a frozen object never is."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.unfreeze)


def _load_with_timeout(load: Callable[[], object]) -> list[Tool | SlashCommand]:
    outcome: list[list[Tool | SlashCommand] | BaseException] = []

    def run_loader() -> None:
        try:
            outcome.append(_collect_exports(load()))
        except BaseException as error:
            outcome.append(error)

    with redirect_stdout(sys.stderr):
        (thread := threading.Thread(target=run_loader, daemon=True)).start()
        thread.join(LOAD_TIMEOUT_SECONDS)
    if not outcome:
        raise TimeoutError(f"loading timed out after {LOAD_TIMEOUT_SECONDS} s")
    if isinstance(outcome[0], BaseException):
        raise outcome[0] if isinstance(outcome[0], Exception) else RuntimeError("it tried to exit")
    return outcome[0]


def _collect_exports(loaded: object) -> list[Tool | SlashCommand]:
    members = vars(loaded).values() if inspect.ismodule(loaded) else [loaded]
    exports = [each for each in members if isinstance(each, Tool | SlashCommand)]
    for each in exports:
        if isinstance(each, Tool):
            _ = each.parameters  # Fail at load time if the signature has no JSON schema.
    return exports


def _import_file(file: Path) -> object:
    """Import `file` from source, ignoring cached bytecode, which the user did not review when granting trust."""
    name = f"orchestrator_plugin_{compute_digest(os.fsencode(file))[:12]}"
    module = sys.modules[name] = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _iterate_entry_points() -> Iterator[tuple[str, Callable[[], object]]]:
    if any(map(_has_entry_point_group, sys.path)):
        from importlib.metadata import entry_points  # 20 ms, compared with 1 ms for the check above.

        yield from ((entry_point.value, entry_point.load) for entry_point in entry_points(group=ENTRY_POINT_GROUP))


def _has_entry_point_group(directory: str) -> bool:
    names = os.listdir(directory) if os.path.isdir(directory) else []
    for name in names:
        if name.endswith("-info"):
            with suppress(OSError), open(f"{directory}/{name}/entry_points.txt", "rb") as file:
                if ENTRY_POINT_GROUP.encode() in file.read():
                    return True
    return False
