"""Serialize writes to a file between processes."""

import asyncio
import os
import zlib
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from orchestrator.workspace.paths import get_user_directory
from orchestrator.workspace.platform import try_lock

LOCK_FILE_COUNT = 64
POLL_SECONDS = 0.002


@asynccontextmanager
async def lock_paths(paths: Iterable[Path]) -> AsyncIterator[None]:
    """Lock `paths`. They hash to a fixed set of lock files, acquired in sorted order to prevent deadlock."""
    directory = get_user_directory() / "locks"
    with ExitStack() as stack:
        for index in sorted({zlib.crc32(os.fsencode(path)) % LOCK_FILE_COUNT for path in paths}):
            try:
                directory.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context((directory / str(index)).open("a"))
            except OSError:  # An unwritable home directory must not prevent edits.
                break
            while not try_lock(file.fileno()):
                await asyncio.sleep(POLL_SECONDS)
        yield
