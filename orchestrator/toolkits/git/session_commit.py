"""Commit only the session's changes from a temporary index, preserving the user's uncommitted work."""

import shutil
import stat
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from orchestrator.protocol.errors import ToolError, describe_error
from orchestrator.toolkits.git.commands import MAX_OUTPUT_BYTES, run_query
from orchestrator.toolkits.git.index import RAW_DIFF_OPTIONS, Entry, EntryChange, Index, parse_raw_diff
from orchestrator.toolkits.git.repository import Repository, run_git_command, to_pathspec
from orchestrator.workspace.git import encode_git_input, hash_git_blob

if TYPE_CHECKING:
    from orchestrator.sessions.undo.session_changes import ChangedFile

REGULAR_MODES = ("100644", "100755")


class _InseparableError(Exception):
    """The session's changes to a file cannot be separated from other work in it. The message says why."""


async def commit_session_changes(
    repository: Repository, files: Sequence["ChangedFile"], commit_command: Sequence[str]
) -> str | None:
    """Return the output of `commit_command`, or None if `files` hold no uncommitted change by the session."""
    head, real_index = await repository.resolve_ref("HEAD"), Index(repository)
    with TemporaryDirectory() as directory:
        index_file = Path(directory, "index")
        if repository.index_file.exists():  # Its cached file status saves git from reading every file.
            shutil.copy2(repository.index_file, index_file)
        index = Index(repository, index_file)
        await index.run_git("read-tree", *(["--reset", head] if head else ["--empty"]))
        await index.stage_files(file.path for file in files)

        plan = _CommitPlan(repository, Path(directory), await real_index.read_changes(head))
        await plan.add_files(files, await index.read_changes(head))
        await index.set_entries(plan.partial_entries)
        if not await index.read_changes(head):
            return None
        await real_index.run_git("update-index", "-q", "--refresh", "--force-write-index")  # Fails if it is locked.
        try:
            return await index.run_git(*commit_command)
        except ToolError as error:
            if await repository.resolve_ref("HEAD") != head:
                raise
            raise ToolError(f"Nothing was committed.\n{error}") from None
        finally:
            if await repository.resolve_ref("HEAD") != head:  # Also after an interrupt during a post-commit hook.
                await real_index.set_entries(plan.get_index_entries(await index.read_changes(head)))
                await real_index.run_git("update-index", "-q", "--refresh")


class _CommitPlan:
    """Per-file entries to commit, and to write to the real index afterwards."""

    def __init__(self, repository: Repository, temporary_directory: Path, staged: dict[Path, EntryChange]) -> None:
        self._repository, self._temporary_directory, self._staged = repository, temporary_directory, staged
        self._has_file_modes = True
        self.partial_entries: dict[Path, Entry | None] = {}
        """The entries to commit that differ from the work tree."""
        self._merged_index_entries: dict[Path, Entry | None] = {}
        """The entries that combine the commit with staged work."""

    async def add_files(self, files: Sequence["ChangedFile"], work_tree: dict[Path, EntryChange]) -> None:
        """Add `files` to the plan, or raise ToolError listing the inseparable ones.

        `work_tree` contains the differences between HEAD and the files on disk.
        """
        self._has_file_modes = await self._repository.query_value("config", "--bool", "core.fileMode") != "false"
        problems = []
        for file in files:
            try:
                if file.path in work_tree:
                    await self._add_file(file, *work_tree[file.path])
            except _InseparableError as error:
                problems.append(f"{self._repository.format_path(file.path)}: {error}")
        if problems:
            raise ToolError(
                "Nothing was committed: this session's changes cannot be separated from other work in these files.\n"
                + "\n".join(problems)
                + "\nPass `files` to commit the other files. Include one of these only if the user wants all of it."
            )

    def get_index_entries(self, committed: dict[Path, EntryChange]) -> dict[Path, Entry | None]:
        """Return the entries to write to the real index. `committed` includes changes made by hooks."""
        entries = {path: new for path, (_, new) in committed.items() if path not in self._staged}
        return entries | self._merged_index_entries

    async def _add_file(self, file: "ChangedFile", head: Entry | None, current: Entry | None) -> None:
        if not file.is_exclusive:
            raise _InseparableError("someone else wrote it after this session first changed it")
        committed = current
        if not await self._is_committed(file, original := await self._read_original(file, head, current), head):
            committed = self.partial_entries[file.path] = await self._merge_entries(original, head, current)
        if file.path in self._staged:
            staged = self._staged[file.path].new
            merged = staged if staged == current else await self._merge_entries(head, staged, committed)
            if merged == committed:
                del self._staged[file.path]  # No staged work remains, so the entry follows the commit.
            else:
                self._merged_index_entries[file.path] = merged

    async def _read_original(self, file: "ChangedFile", head: Entry | None, current: Entry | None) -> Entry | None:
        """Return the entry that `git add` would have made before the session's first change."""
        try:
            data = file.read_original()
        except OSError as error:
            raise _InseparableError(describe_error(error)) from None
        if data is None or not (state := file.first_change.before):
            return None
        if state.kind == "link" or stat.S_ISLNK(state.mode):
            mode = "120000"
        elif self._has_file_modes:
            mode = "100755" if state.mode & stat.S_IXUSR else "100644"
        else:
            mode = next((each.mode for each in (head, current) if each), "100644")
        if head and hash_git_blob(data, head.object_id) == head.object_id:  # The usual case needs no process.
            return Entry(mode, head.object_id)
        return Entry(mode, await self._write_blob(data, "--no-filters" if mode == "120000" else f"--path={file.path}"))

    async def _is_committed(self, file: "ChangedFile", original: Entry | None, head: Entry | None) -> bool:
        """Return whether `original` is in HEAD, or has been since the session first changed the file."""
        if original == head:
            return True
        if not (state := file.first_change.after) or not await self._repository.resolve_ref("HEAD"):
            return False
        since = f"--since=@{state.ctime_ns // 10**9} +0000"
        options = ("--format=", "--diff-merges=first-parent", *RAW_DIFF_OPTIONS)
        log = await self._repository.read("log", since, *options, "--", to_pathspec(file.path))
        return any(original in entries for _, entries in parse_raw_diff(self._repository, log))

    async def _merge_entries(self, base: Entry | None, target: Entry | None, source: Entry | None) -> Entry | None:
        """Apply the change from `base` to `source` onto `target`, as a three-way merge."""
        if base == target:
            return source
        if source in (base, target):
            return target
        if not (base and target and source and all(each.mode in REGULAR_MODES for each in (base, target, source))):
            raise _InseparableError("it had uncommitted work, and was added, deleted or is a link")
        mode = target.mode if base.mode == source.mode else source.mode
        if base.object_id == target.object_id or base.object_id == source.object_id:
            return Entry(mode, (source if base.object_id == target.object_id else target).object_id)
        paths = [self._temporary_directory / name for name in ("ours", "base", "theirs")]
        for path, entry in zip(paths, (target, base, source), strict=True):
            path.write_bytes(encode_git_input(await self._repository.read("cat-file", "blob", entry.object_id)))
        try:
            await run_git_command(self._repository.ctx, "merge-file", "--quiet", *map(str, paths))
        except ToolError:
            raise _InseparableError("the changes overlap with uncommitted work, or the file is binary") from None
        return Entry(mode, await self._write_blob(paths[0].read_bytes(), "--no-filters"))

    async def _write_blob(self, data: bytes, filter_option: str) -> str:
        (path := self._temporary_directory / "blob").write_bytes(data)
        arguments = ("hash-object", "-w", filter_option, "--", str(path))
        result = await run_query(self._repository.ctx, arguments, {}, MAX_OUTPUT_BYTES)
        if result.error:
            raise ToolError(result.error)
        return result.text.strip()
