"""Search files for a regex. The caller lists the paths, so ripgrep and the fallback search the same files."""

import asyncio
import os
import re
import shutil
import signal
import sys
import warnings
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from contextlib import aclosing, suppress
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from orchestrator.protocol.errors import ToolError
from orchestrator.workspace.environment import build_helper_environment
from orchestrator.workspace.globs import POSIX_CLASSES
from orchestrator.workspace.grep_fallback import READ_ERROR_EXIT_CODE
from orchestrator.workspace.sensitive import is_secret
from orchestrator.workspace.text import MAX_LOADED_BYTES, format_size, is_binary, read_head
from orchestrator.workspace.threads import run_in_thread

BATCH_FILE_COUNT = 2000  # Small enough that listing overlaps with searching.
MAX_COMMAND_LINE_CHARS = 30_000 if sys.platform == "win32" else 120_000

_KILL_SIGNAL = getattr(signal, "SIGKILL", signal.SIGTERM)
_RIPGREP_FLAGS = (
    "--no-config --text --crlf --no-messages --color=never "
    "--no-heading --with-filename --null --line-number --column --line-buffered"
)
_TRANSCODING_FLAG = "--encoding=utf-8"
"""Replaces each invalid byte with U+FFFD, as the fallback does. It adds about 50% to ripgrep's CPU time."""
# Syntax that both regex engines accept but interpret differently.
_PYTHON_ONLY = re.compile(r"\\[<>AZ]|(?<!\\)\[[^\]]*(?:\[|&&|~~|--)|(?<!\\)[*+?}]\+|\{\d*,? ")


class GrepHit(NamedTuple):
    path: str
    number: int
    """The line number or, when counting, the file's number of matching lines."""
    column: int = 0
    """The 0-based character offset of the first match."""
    line: str = ""


class _PatternRejectedError(Exception):
    """The search process rejected the pattern."""


def normalize_pattern(pattern: str) -> tuple[str, str]:
    """Return (regex, error). If `pattern` does not compile, it is escaped as a literal and `error` says why."""
    if not pattern or "\0" in pattern or "\n" in pattern.rstrip("\n") or len(pattern) > 2000:
        raise ToolError("pattern must be one line of 1 to 2,000 characters: each line is matched by itself.")
    pattern = pattern.rstrip("\n")
    regex = re.sub(r"\[:(\w+):\]", lambda match: POSIX_CLASSES.get(match[1], match[0]), pattern)
    regex = re.sub(r"(?<!\\)\\<(\w+)\\>", r"(?:<\1>|\\b\1\\b)", regex)  # A word in grep, and a tag in Python.
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern), str(error)
    return regex, ""


async def iterate_batches(paths: Iterator[str], predicate: Callable[[str], object]) -> AsyncGenerator[list[str]]:
    """Yield batches of the `paths` that satisfy `predicate`, prefetching one batch in a thread.

    Cancellation takes effect within one batch.
    """

    def read_batch() -> list[str] | None:
        batch = list(islice(paths, BATCH_FILE_COUNT))
        return list(filter(predicate, batch)) if batch else None

    next_batch = asyncio.create_task(run_in_thread(read_batch))
    try:
        while (batch := await next_batch) is not None:
            next_batch = asyncio.create_task(run_in_thread(read_batch))
            if batch:
                yield batch
    finally:
        next_batch.cancel()


class Grep:
    """A search under `root` for up to `max_count` lines per file. Secret and binary files are excluded."""

    def __init__(self, root: Path, regex: str, max_count: int, timeout: float) -> None:
        self.has_read_errors = False
        self._root = root
        self._ripgrep_program = shutil.which("rg") or ""
        self._uses_ripgrep = bool(self._ripgrep_program) and not _PYTHON_ONLY.search(regex)
        self._regex, self._max_count, self._timeout = regex, max_count, timeout
        self._counts: dict[str, int] = {}

    async def filter_batches(self, batches: AsyncIterable[list[str]]) -> AsyncGenerator[list[str]]:
        """Yield each batch without the files that ripgrep rules out.

        Two batches are in progress at a time, because ripgrep uses one core while it starts.
        """
        pending = deque[asyncio.Task[list[str]]]()
        try:
            async for batch in batches:
                pending.append(asyncio.create_task(self._filter_paths(batch)))
                if len(pending) > 1:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def search_paths(self, paths: list[str], *, is_count: bool = False) -> AsyncGenerator[GrepHit]:
        """Yield hits in the order of `paths`, one per file if `is_count`. Closing the generator stops the search."""
        if not paths:
            return
        if self._uses_ripgrep:
            with suppress(_PatternRejectedError):  # Such as a look-behind.
                if is_count:
                    await self._count_matches([path for path in paths if path not in self._counts])
                    for path in filter(self._counts.__contains__, paths):
                        yield GrepHit(path, self._counts[path])
                else:  # With several threads, the output would be unordered.
                    flags = [_TRANSCODING_FLAG, "--threads=1", f"--max-count={self._max_count}"]
                    async with aclosing(self._run_ripgrep(flags, paths)) as hits:
                        async for hit in hits:
                            yield hit
                return
            self._uses_ripgrep = False
        arguments = [self._regex, "count" if is_count else str(self._max_count), str(self._timeout + 1)]
        command = [sys.executable, "-P", "-m", "orchestrator.workspace.grep_fallback", *arguments]
        try:
            async with aclosing(self._run_process(command, paths)) as hits:
                async for hit in hits:
                    yield hit
        except _PatternRejectedError as error:
            raise ToolError(f"The search failed: {error}") from None

    async def _filter_paths(self, paths: list[str]) -> list[str]:
        if self._uses_ripgrep and len(paths) > 1:
            with suppress(_PatternRejectedError):
                await self._count_matches(paths)
                return list(filter(self._counts.__contains__, paths))
            self._uses_ripgrep = False
        return paths

    async def _count_matches(self, paths: list[str]) -> None:
        flags = ["--count", _TRANSCODING_FLAG] if _may_match_invalid_byte(self._regex) else ["--count"]
        async with aclosing(self._run_ripgrep(flags, paths)) as hits:
            async for hit in hits:
                self._counts[hit.path] = hit.number

    async def _run_ripgrep(self, flags: list[str], paths: list[str]) -> AsyncGenerator[GrepHit]:
        command = [self._ripgrep_program, *_RIPGREP_FLAGS.split(), *flags, "--regexp", self._regex, "--"]
        for group in _chunk_arguments(paths):
            async with aclosing(self._run_process([*command, *group], [])) as hits:
                async for hit in hits:
                    yield hit

    async def _run_process(self, argv: list[str], stdin: list[str]) -> AsyncGenerator[GrepHit]:
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=self._root,
            env=build_helper_environment(),
            stdin=PIPE if stdin else DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            limit=MAX_LOADED_BYTES,
        )
        assert process.stdout and process.stderr
        try:
            if process.stdin:
                process.stdin.write(os.fsencode("".join(path + "\0" for path in stdin)))
                process.stdin.close()
            checked_path, is_visible = "", False
            while record := await _read_hit(process.stdout):
                if record.path != checked_path:
                    checked_path, is_visible = record.path, self._can_show(record.path)
                if is_visible:
                    yield record
            stderr = await process.stderr.read()
            if await process.wait() and stderr and not checked_path:
                raise _PatternRejectedError(stderr.decode(errors="replace").strip().splitlines()[-1])
            self.has_read_errors |= process.returncode == READ_ERROR_EXIT_CODE
        finally:
            if process.returncode is None:
                with suppress(OSError):  # `process.kill` may reap the child, and asyncio then logs a warning.
                    os.kill(process.pid, _KILL_SIGNAL)
                await process.communicate()

    def _can_show(self, path: str) -> bool:
        with suppress(OSError):
            return not is_secret(self._root / path) and not is_binary(read_head(self._root / path))
        return False


async def _read_hit(output: asyncio.StreamReader) -> GrepHit | None:
    try:
        path = os.fsdecode((await output.readuntil(b"\0"))[:-1]).removeprefix("./")
        number, *fields = (await output.readuntil(b"\n")).rstrip(b"\r\n").split(b":", 2)
    except asyncio.IncompleteReadError:
        return None
    except asyncio.LimitOverrunError:
        raise ToolError(f"A matching line is longer than the limit of {format_size(MAX_LOADED_BYTES)}.") from None
    if not fields:
        return GrepHit(path, int(number))
    column, line = fields
    offset = len(line[: int(column) - 1].decode(errors="replace"))
    return GrepHit(path, int(number), offset, line.decode(errors="replace"))


def _may_match_invalid_byte(regex: str) -> bool:
    """Return False only if `regex` cannot match U+FFFD: it is ASCII, without a wildcard or a negated class."""
    unescaped = re.sub(r"\\[\Wdswt]", "_", regex)
    return not regex.isascii() or any(each in unescaped for each in (".", "[^", "\\"))


def _chunk_arguments(paths: list[str]) -> list[list[str]]:
    """Split `paths` into groups that each fit on a command line, with room for the flags and the pattern."""
    if len(paths) > 1 and len(os.fsencode('" "'.join(paths))) > MAX_COMMAND_LINE_CHARS - 2500:
        return _chunk_arguments(paths[: len(paths) // 2]) + _chunk_arguments(paths[len(paths) // 2 :])
    return [["./-" if path == "-" else path for path in paths]] if paths else []  # A bare dash means stdin.
