"""Download a URL to a new file."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

from orchestrator.protocol.effects import Write
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.file_operations import locate_new_path
from orchestrator.toolkits.web import http
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.text import MEGABYTE, format_size
from orchestrator.workspace.threads import run_in_thread

HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity"}


@tool(effects=lambda url, path: [http.build_fetch_effect(url), Write(path)])
async def download_url(ctx: ToolContext, url: str, path: str) -> ToolResult:
    """Download a URL to a new file. The path includes the file's name, and must not exist."""
    settings = ctx.settings
    async with (
        create_file_atomically(ctx, path) as file,
        http.open_url(ctx, url, settings.download_timeout, HEADERS) as response,
    ):
        async for chunk in http.iterate_body(
            response, settings.max_download_mb * MEGABYTE, " The setting is max_download_mb."
        ):
            file.write(chunk)
        size = format_size(file.tell())
    details = ", ".join(filter(None, [size, http.get_media_type(response)]))
    return ToolResult(f"Saved {http.strip_userinfo(response.url)} as {path} ({details}).", summary=f"saved {size}")


@asynccontextmanager
async def create_file_atomically(ctx: ToolContext, path: str) -> AsyncIterator[BinaryIO]:
    """Yield a temporary file and rename it to `path` on success, creating parent directories. Never overwrite."""
    if path.endswith("/"):
        raise ToolError(f"{path} is a directory path. Pass a file path.")
    target = locate_new_path(ctx, path)
    temporary_path = next(filter(Path.exists, target.parents)) / f".{os.urandom(6).hex()}.tmp"
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            await run_in_thread(lambda: os.fsync(file.fileno()))
        if locate_new_path(ctx, path) != target:
            raise ToolError(f"{path} now resolves to a different location, so nothing was saved.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(exist_ok=False)  # A rename alone would replace a concurrently created file.
        os.replace(temporary_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()
