"""Read and write entries of the repository's git index or a temporary one."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.git.commands import MAX_OUTPUT_BYTES, run_query
from orchestrator.toolkits.git.repository import Repository, run_git_command

MAX_PATHS_PER_COMMAND = 200
RAW_DIFF_OPTIONS = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative", "--ignore-submodules=dirty")

_RAW_RECORD = re.compile(r":(\d+) (\d+) (\w+) (\w+) \w+\x00([^\x00]+)\x00")


class Entry(NamedTuple):
    mode: str
    object_id: str


class EntryChange(NamedTuple):
    """The entry before and after a change. None means that the file is absent."""

    old: Entry | None
    new: Entry | None


def parse_raw_diff(repository: Repository, output: str) -> list[tuple[Path, EntryChange]]:
    def parse_entry(mode: str, object_id: str) -> Entry | None:
        return Entry(mode, object_id) if int(mode) else None

    return [
        (repository.top_level / name, EntryChange(parse_entry(old_mode, old_id), parse_entry(new_mode, new_id)))
        for old_mode, new_mode, old_id, new_id, name in _RAW_RECORD.findall(output)
    ]


class Index:
    def __init__(self, repository: Repository, file: Path | None = None) -> None:
        """Use the index at `file`, or the repository's index if it is None."""
        self._repository = repository
        self._variables = {"GIT_INDEX_FILE": str(file)} if file else {}

    async def run_git(self, *arguments: str) -> str:
        return await run_git_command(self._repository.ctx, *arguments, variables=self._variables)

    async def read_changes(self, base_commit: str) -> dict[Path, EntryChange]:
        """Return the entries that differ from `base_commit`, which is "" before the first commit."""
        base = base_commit or await self._repository.query_value("hash-object", "-t", "tree", "--stdin")
        arguments = ("diff", "--cached", *RAW_DIFF_OPTIONS, base, "--")
        result = await run_query(self._repository.ctx, arguments, {}, MAX_OUTPUT_BYTES, self._variables)
        if result.error or result.is_truncated:
            raise ToolError(result.error or f"The list of staged files is over {MAX_OUTPUT_BYTES:,} bytes.")
        return dict(parse_raw_diff(self._repository, result.text))

    async def stage_files(self, paths: Iterable[Path]) -> None:
        await self._update_index(["--add", "--remove", "--replace", "--"], [[str(path)] for path in paths])

    async def set_entries(self, entries: Mapping[Path, Entry | None]) -> None:
        """Add, replace or (for None) remove entries, without reading the work tree."""
        await self._update_index(
            ["--force-remove", "--"], [[str(path)] for path, entry in entries.items() if not entry]
        )
        top_level = self._repository.top_level
        additions = [
            ["--cacheinfo", f"{entry.mode},{entry.object_id},{path.relative_to(top_level).as_posix()}"]
            for path, entry in entries.items()
            if entry
        ]
        await self._update_index(["--add", "--replace"], additions)

    async def _update_index(self, options: list[str], argument_groups: list[list[str]]) -> None:
        for start in range(0, len(argument_groups), MAX_PATHS_PER_COMMAND):
            batch = argument_groups[start : start + MAX_PATHS_PER_COMMAND]
            await self.run_git("update-index", *options, *(argument for group in batch for argument in group))
