"""A disposable copy of the workspace, in which tests can run on other versions of its files."""

import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from orchestrator.permissions.sandbox_policy import get_sandbox_problem
from orchestrator.protocol.errors import ToolError
from orchestrator.tools.context import ToolContext
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.reports import TestReport
from orchestrator.verification.runner import run_tests
from orchestrator.workspace.dependencies import is_small_tree, link_packages
from orchestrator.workspace.ignore import TOOL_DIRECTORIES, VCS_DIRECTORIES, IgnoreRules, is_tool_cache
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.threads import run_in_thread

MAX_COPIED_FILES = 20_000
MAX_COPIED_BYTES = 500 * 2**20
MAX_MEMORY_MB = 4096


class ScratchCopy:
    """Secret, denied, installed and large ignored paths are links to the originals, so never write through a link."""

    def __init__(self, ctx: ToolContext, root: Path) -> None:
        self.root, self._ctx = root, ctx

    @property
    def has_sandbox(self) -> bool:
        return not get_sandbox_problem(self._ctx.settings)

    async def run_tests(
        self,
        command: TestCommand,
        *,
        timeout: float,
        is_sandboxed: bool,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] = {},
    ) -> TestReport:
        # An editable install would otherwise import the original files.
        import_paths = [variables.get("PYTHONPATH"), str(self.root / "src"), str(self.root)]
        import_paths.append(self._ctx.processes.environment.get("PYTHONPATH"))
        return await run_tests(
            self._ctx,
            command,
            timeout=timeout,
            is_sandboxed=is_sandboxed,
            directory=self.root,
            arguments=arguments,
            variables={
                **variables,
                "PYTHONPATH": os.pathsep.join(filter(None, import_paths)),
                "CARGO_TARGET_DIR": str(self.root / ".cargo-target"),
            },
            max_memory_mb=MAX_MEMORY_MB,
        )


@asynccontextmanager
async def create_scratch_copy(ctx: ToolContext) -> AsyncIterator[ScratchCopy]:
    """Raises ToolError if the workspace is too large to copy."""
    directory = ctx.processes.spill_directory / f"copy-{os.urandom(4).hex()}"
    try:
        directory.mkdir(mode=0o700, parents=True)
        root = directory / (ctx.workspace.root.name or "root")
        await run_in_thread(lambda: _copy_workspace(ctx, root))
        yield ScratchCopy(ctx, root)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _copy_workspace(ctx: ToolContext, destination: Path) -> None:
    source = ctx.workspace.root
    rules, pending, file_count, byte_count = IgnoreRules(source, TOOL_DIRECTORIES), [""], 0, 0
    while pending:
        directory = pending.pop()
        (destination / directory).mkdir()
        entries = {entry.name: entry for _, entry in rules.list_entries(directory)}
        for name in set(os.listdir(source / directory)) - VCS_DIRECTORIES:
            original, copy, entry = source / directory / name, destination / directory / name, entries.get(name)
            if not entry and (is_tool_cache(name) or name == ".cache"):
                continue  # Its bytecode could pass for that of an edited file.
            if original.is_symlink():
                # A relative link that leaves the workspace would dangle in the copy.
                is_internal = ctx.workspace.contains_path(ctx.workspace.resolve(original))
                copy.symlink_to(os.readlink(original) if is_internal else original)
            elif is_restricted(original, ctx.is_read_denied) or destination.is_relative_to(original):
                copy.symlink_to(original)
            elif not entry:
                _copy_ignored_path(ctx, original, copy)
            elif entry.is_dir():
                pending.append(f"{directory}/{name}" if directory else name)
            elif entry.is_file():
                file_count, byte_count = file_count + 1, byte_count + entry.stat().st_size
                if file_count > MAX_COPIED_FILES or byte_count > MAX_COPIED_BYTES:
                    limits = f"{MAX_COPIED_FILES:,} files or {MAX_COPIED_BYTES // 2**20} MB"
                    raise ToolError(f"The workspace is too large to copy for a test run: over {limits}.")
                shutil.copy2(original, copy)


def _copy_ignored_path(ctx: ToolContext, original: Path, copy: Path) -> None:
    """Tests write to ignored paths, so link only what is restricted, installed or too large to copy."""

    def copy_file(source: str, target: str) -> None:
        if is_restricted(Path(source), ctx.is_read_denied):  # The sandbox and the rules would not cover a copy.
            os.symlink(source, target)
        else:
            shutil.copy2(source, target)

    if original.name == "node_modules":
        link_packages(original, copy)
    elif (original / "pyvenv.cfg").exists():
        copy.symlink_to(original)
    elif (original / "CACHEDIR.TAG").exists():
        return  # Build output, such as Cargo's, which must not get a candidate's artifacts.
    elif not is_small_tree(original):
        copy.symlink_to(original)
    elif original.is_dir():
        shutil.copytree(original, copy, symlinks=True, copy_function=copy_file)
    elif original.is_file():
        shutil.copy2(original, copy)
