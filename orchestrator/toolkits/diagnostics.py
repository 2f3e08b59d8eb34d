"""Tools that run the project's linter and report system information."""

import os
import platform
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.protocol.effects import Run
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.shell import run_command
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.platform import get_shell_command

_PROGRAMS = "git rg python3 python uv node npm go cargo java make cmake gcc docker gh"

# (project file, substring that it must contain, linter command). The first match is used.
_LINTERS = (
    ("ruff.toml", "", "ruff check ."),
    ("pyproject.toml", "[tool.ruff", "ruff check ."),
    (".flake8", "", "flake8"),
    ("setup.cfg", "[flake8]", "flake8"),
    ("tox.ini", "[flake8]", "flake8"),
    ("package.json", '"lint"', "npm run lint"),
    ("tsconfig.json", "", "npx --no-install tsc --noEmit"),
    ("Cargo.toml", "", "cargo check"),
    ("go.mod", "", "go vet ./..."),
    ("Makefile", "\nlint:", "make lint"),
    ("pyproject.toml", "", "ruff check ."),
    ("setup.py", "", "ruff check ."),
)


def _get_diagnostic_command(ctx: ToolContext, command: str | None, cwd: str | None) -> str:
    if command:
        return command
    directory = ctx.workspace.resolve(cwd or ".")
    missing: dict[str, None] = {}
    for name, marker, linter in _LINTERS:
        if (directory / name).is_file() and marker.encode() in (directory / name).read_bytes():
            program = linter.split()[0]
            if shutil.which(program, path=ctx.processes.environment.get("PATH")):
                return linter
            if shutil.which(program, path=directory / ".venv/bin"):
                return f".venv/bin/{linter}"
            missing[program] = None
    problem = f"No linter is installed: {' or '.join(missing)} is missing" if missing else "No linter is set up here"
    raise ToolError(f"{problem}. Pass the check to run as `command`.")


@tool(effects=lambda ctx, command, cwd: [Run(_get_diagnostic_command(ctx, command, cwd), cwd or ".")])
async def run_diagnostics(
    ctx: ToolContext, command: str | None = None, cwd: str | None = None, timeout: float = 120
) -> ToolResult:
    """Run the project's linter, or another check given as `command`."""
    result: ToolResult = await run_command.function(ctx, _get_diagnostic_command(ctx, command, cwd), cwd, timeout)
    return result


@tool(effects=[])
def env_info(ctx: ToolContext) -> str:
    """Describe the machine: system, shell, date, cores, memory, disk and installed programs."""
    path = ctx.processes.environment.get("PATH")
    fields = {
        "system": platform.platform(),
        "shell": get_shell_command()[0],
        "workspace": ctx.workspace.root,
        "date": time.strftime("%Y-%m-%d %H:%M %Z"),
        "cores": os.cpu_count(),
        "memory": f"{psutil.virtual_memory().available / 2**30:.1f} GiB free",
        "disk": f"{shutil.disk_usage(ctx.workspace.root).free / 2**30:.1f} GiB free",
        "programs": ", ".join(name for name in _PROGRAMS.split() if shutil.which(name, path=path)),
    }
    return "\n".join(f"{name}: {value}" for name, value in fields.items())


@tool(effects=[])
def list_processes(filter: str | None = None) -> str:
    """List running processes by id, memory and program, largest first. `filter` matches the program's name."""
    rows = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (filter or "").lower() in (program := _describe_process(process)).lower():
                rows.append((process.memory_info().rss, process.pid, program))
    lines = [f"{pid:>7} {memory / 2**20:>7.0f} MiB  {program}" for memory, pid, program in sorted(rows, reverse=True)]
    return "\n".join(lines) or "No process matches."


def _describe_process(process: psutil.Process) -> str:
    """Return the executable and script names. Other arguments are omitted because they can contain passwords."""
    scripts = [Path(argument).name for argument in process.cmdline()[1:2] if os.path.isfile(argument)]
    return " ".join([process.name(), *scripts])
