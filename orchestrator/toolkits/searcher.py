"""Implementation of search_files and find_files."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from itertools import groupby
from typing import NamedTuple

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count, replace_surrogates
from orchestrator.toolkits.bounded_list import BoundedList
from orchestrator.toolkits.matches import format_excerpt, iterate_context_blocks
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult
from orchestrator.workspace import text
from orchestrator.workspace.file_stamps import iterate_files
from orchestrator.workspace.globs import compile_glob
from orchestrator.workspace.grep import Grep, iterate_batches, normalize_pattern
from orchestrator.workspace.ignore import get_directory_rules
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.threads import run_in_thread

MAX_FILE_BYTES = 20 * text.MEGABYTE
MAX_CONTEXT_LINES = 50
TOTAL_TIMEOUT_SECONDS = 3
"""How long a truncated search may continue, only to count its matches."""
MAX_NAME_COUNT, MAX_SUMMARY_ROWS, MAX_COUNTED_FILES = 200, 80, 20_000
MAX_UNREADABLE_NAMES = 5


class _Match(NamedTuple):
    path: str
    line_number: int
    row: str


class Searcher:
    """A single search of a directory or file. Paths are relative to `_root` until they are formatted for output."""

    def __init__(self, ctx: ToolContext, path: str) -> None:
        self._ctx = ctx
        self._path = path
        self._target = text.resolve_existing_path(ctx.workspace, path)
        self._matches: list[_Match] = []
        self._counts = Counter[str]()
        self._too_large: list[str] = []
        self._unreadable: list[str] = []
        if self._target.is_dir():
            rules, directory = get_directory_rules(ctx.workspace.root, self._target)
            self._root, self._prefix_length = rules.root, len(directory) + 1 if directory else 0
            self._files = iterate_files(rules, directory, self._record_unreadable)
        else:
            self._root, self._files, self._prefix_length = self._target.parent, iter([self._target.name]), 0
        self._root_prefix = os.path.join(self._root, "")

    async def search_contents(
        self, pattern: str, file_pattern: str | None, max_results: int | None, context: int, *, is_count: bool
    ) -> ToolResult:
        settings = self._ctx.settings
        max_results = (
            min(max_results, self._ctx.output_limit) if max_results and max_results > 0 else settings.max_search_results
        )
        regex, regex_error = normalize_pattern(replace_surrogates(pattern))
        file_filter = self._build_file_filter(file_pattern or "*")
        grep = Grep(self._root, regex, max_results + 1, settings.command_timeout)
        results = BoundedList(self._ctx.output_limit, max_results)
        notes = [
            regex_error
            and f"The pattern is not a valid regex ({regex_error[:80]}), so it was searched for as plain text."
        ]
        is_complete = True
        try:
            async with asyncio.timeout(settings.command_timeout) as deadline:
                await self._collect_matches(grep, file_filter, None if is_count else results, deadline)
        except TimeoutError:
            is_complete = False
            if not results.is_truncated:
                notes.append(
                    f"Timed out after {settings.command_timeout:g} s. Simplify the pattern, or narrow the path."
                )
        if is_count:
            all(results.add_row(f"{self._format_path(path)}:{count}") for path, count in self._counts.most_common())
        elif context > 0:
            results = await run_in_thread(partial(self._add_context, min(context, MAX_CONTEXT_LINES), results))
        if self._too_large and not results.is_truncated:
            count, size = format_count(len(self._too_large), "file"), text.format_size(MAX_FILE_BYTES)
            notes.append(
                f"Skipped {count} over {size}, such as {self._format_path(self._too_large[0])}. Pass one as path."
            )
        notes.append(self._describe_unreadable())
        if grep.has_read_errors:
            notes.append("Reading a file failed during the search, so matches may be missing.")
        empty_message = (
            "No matches. Case matters unless the pattern starts with (?i). Ignored and secret files are skipped."
        )
        advice = "Narrow the pattern, path or file_pattern" + (
            ", or raise max_results" if len(results.rows) == max_results else ""
        )
        summary = ("" if is_complete else "at least ") + format_count(self._counts.total(), "match", "matches")
        if results.is_truncated or (is_count and self._counts):
            summary += f" in {format_count(len(self._counts), 'file')}"
            notes.append(f"Total: {summary}." + ("" if is_count else " count=true lists them by file."))
        return ToolResult(results.format_text(empty_message, advice + ".", *notes), summary=summary)

    async def search_names(self, pattern: str) -> ToolResult:
        matches = self._build_glob_matcher(pattern or "*")
        substring = "" if set(pattern) & set("*?[{") else text.normalize_filename(pattern).lower()
        exact, similar = list[str](), list[str]()
        candidates = iterate_batches(
            self._files,
            lambda path: matches(path) or (substring and substring in text.normalize_filename(path).lower()),
        )
        async with aclosing(candidates) as batches:
            async for batch in batches:
                for path in await run_in_thread(partial(self._list_visible, batch)):
                    (exact if matches(path) else similar).append(path)
                if len(exact) > MAX_COUNTED_FILES:
                    break
        paths, results = exact or similar, BoundedList(self._ctx.output_limit, MAX_NAME_COUNT)
        summary = format_count(len(paths), "file") + (" and more" if len(exact) > MAX_COUNTED_FILES else "")
        rows, note = list(map(self._format_path, paths)), ""
        if len(rows) > MAX_NAME_COUNT and len(grouped := _group_by_directory(rows)) < len(rows):
            rows, note = grouped, f"{summary} match, so directories are summarized. Narrow the pattern or the path."
        all(map(results.add_row, rows))
        empty_message = "No files match. Ignored and secret files are skipped."
        advice = f"{summary} match. Narrow the pattern or the path."
        return ToolResult(
            results.format_text(empty_message, advice, note, self._describe_unreadable()), summary=summary
        )

    def _list_visible(self, paths: list[str]) -> list[str]:
        return [path for path in paths if not self._is_restricted(path)]

    async def _collect_matches(
        self, grep: Grep, file_filter: Callable[[str], object], results: BoundedList | None, deadline: asyncio.Timeout
    ) -> None:
        """Add rows to `results` until it is full, and only count the matches after that."""
        async with (
            aclosing(iterate_batches(self._files, file_filter)) as listed_batches,
            aclosing(grep.filter_batches(listed_batches)) as batches,
        ):
            async for batch in batches:
                if results and not results.is_truncated:
                    if not (last_path := await self._add_rows(grep, batch, results)):
                        continue
                    batch = batch[batch.index(last_path) :]
                    limit = asyncio.get_running_loop().time() + TOTAL_TIMEOUT_SECONDS
                    deadline.reschedule(min(deadline.when() or limit, limit))
                async with aclosing(grep.search_paths(batch, is_count=True)) as hits:
                    async for hit in hits:
                        if not self._ctx.is_read_denied(self._root / hit.path):
                            self._counts[hit.path] = hit.number

    async def _add_rows(self, grep: Grep, paths: list[str], results: BoundedList) -> str | None:
        """Return the path at which `results` became full, if it did."""
        async with aclosing(grep.search_paths(paths)) as hits:
            async for hit in hits:
                if not self._ctx.is_read_denied(self._root / hit.path):
                    self._counts[hit.path] += 1
                    excerpt = format_excerpt(hit.line, hit.column, self._ctx.settings.secrets)
                    if not results.add_row(row := f"{self._format_path(hit.path)}:{hit.number}:{excerpt}"):
                        return hit.path
                    self._matches.append(_Match(hit.path, hit.number, row))
        return None

    def _add_context(self, context: int, results: BoundedList) -> BoundedList:
        blocks = BoundedList(self._ctx.output_limit)
        for path, group in groupby(self._matches, key=lambda match: match.path):
            matches = [(match.line_number, match.row) for match in group]
            file, name = self._root / path, self._format_path(path)
            for block in iterate_context_blocks(file, name, matches, context, self._ctx.settings.secrets):
                if not blocks.add_row(block if blocks.rows else block.removeprefix("--\n")):
                    return blocks
        blocks.is_truncated = results.is_truncated
        return blocks

    def _build_file_filter(self, file_pattern: str) -> Callable[[str], object]:
        if self._target.is_dir():
            matches = self._build_glob_matcher(_expand_extension(file_pattern))
            return lambda path: matches(path) and self._is_searchable(path)
        if is_restricted(text.resolve_existing_file(self._ctx.workspace, self._path), self._ctx.is_read_denied):
            raise ToolError(f"{self._path} is a secret file, and those are never searched.")
        text.require_text(text.read_head(self._target), self._path)
        return bool

    def _is_searchable(self, path: str) -> bool:
        try:
            status = os.stat(file := self._root_prefix + path)
            if status.st_size <= MAX_FILE_BYTES and (status.st_mode & 0o444 == 0o444 or os.access(file, os.R_OK)):
                return True
            if not text.is_binary(text.read_head(self._root / path)) and not self._is_restricted(path):
                self._too_large.append(path)
        except OSError:
            self._record_unreadable(path)
        return False

    def _is_restricted(self, path: str) -> bool:
        return is_restricted(self._root / path, self._ctx.is_read_denied)

    def _record_unreadable(self, path: str) -> None:
        if not self._is_restricted(path):
            self._unreadable.append(path)

    def _describe_unreadable(self) -> str:
        if not (paths := self._unreadable):
            return ""
        names = ", ".join(self._format_path(path or ".") for path in paths[:MAX_UNREADABLE_NAMES])
        names += ", ..." if len(paths) > MAX_UNREADABLE_NAMES else ""
        return f"Could not read {format_count(len(paths), 'path')}, so the results may be incomplete: {names}"

    def _build_glob_matcher(self, pattern: str) -> Callable[[str], object]:
        """Return a predicate that matches `pattern` relative to either the searched directory or the workspace."""
        if pattern == "*":
            return bool
        glob, prefix_length = compile_glob(text.normalize_filename(pattern)), self._prefix_length

        def match_glob(path: str) -> bool | None:
            return glob.match_path(text.normalize_filename(path))

        return (lambda path: match_glob(path[prefix_length:]) or match_glob(path)) if prefix_length else match_glob

    def _format_path(self, path: str) -> str:
        workspace = self._ctx.workspace
        return text.escape_filename(path if self._root == workspace.root else workspace.format_path(self._root / path))


def _expand_extension(file_pattern: str) -> str:
    """Make `.py` and `py` also match that extension. They still match a whole name, as `Makefile` must."""
    extension = re.fullmatch(r"\.?([\w+]+)|\.([\w.]+)", file_pattern := file_pattern.strip())
    return f"{{{file_pattern},*.{extension[1] or extension[2]}}}" if extension else file_pattern


def _group_by_directory(paths: list[str]) -> list[str]:
    """Return a row for each directory with its file count, at the greatest depth that gives few enough rows."""
    split_paths = [path.split("/") for path in paths]
    counts = Counter[str]()
    for depth in range(1, max(map(len, split_paths))):
        deeper = Counter("/".join(parts[: min(depth, len(parts) - 1)]) or "." for parts in split_paths)
        if counts and len(deeper) > MAX_SUMMARY_ROWS:
            break
        counts = deeper
    return [f"{name}/ ({format_count(count, 'file')})" for name, count in counts.items()] if len(counts) > 1 else paths
