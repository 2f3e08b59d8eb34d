"""Fetch the content of URLs as text."""

import asyncio
import io
import json
import sys
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE

import httpx2

from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.web import http, parallel_ai
from orchestrator.toolkits.web.results import Failure, Result, Results
from orchestrator.tools.context import ToolContext
from orchestrator.workspace.environment import build_helper_environment
from orchestrator.workspace.text import MEGABYTE, format_size, is_binary, open_text_stream, to_display_text

MAX_PAGE_BYTES = 10 * MEGABYTE
MAX_URL_COUNT = 20
HEADERS = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.8", "Accept-Encoding": "gzip, deflate"}
HTML_MEDIA_TYPES = ("text/html", "application/xhtml+xml")
BINARY_MEDIA_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf")
DOWNLOAD_HINT = " Use download_url to save it."


async def fetch_pages(
    ctx: ToolContext, urls: Sequence[str], objective: str = "", *, full_content: bool = False
) -> Results:
    """Fetch `urls` through parallel.ai if its API key and `objective` are set, otherwise directly and in full."""
    if not 1 <= len(urls) <= MAX_URL_COUNT:
        raise ToolError(f"urls must contain 1 to {MAX_URL_COUNT} URLs, got {len(urls)}.")
    effects = [http.build_fetch_effect(url) for url in urls]
    await ctx.authorize(" ".join(urls), effects)
    if can_extract(ctx, objective):
        public_urls = [http.strip_userinfo(http.parse_url(url)) for url in urls]
        return await parallel_ai.extract_pages(ctx.settings, public_urls, objective, full_content=full_content)

    async def try_read_page(url: str) -> Result | Failure:
        try:
            return await read_page(ctx, url)
        except ToolError as error:
            return Failure(url, str(error))

    outcomes = await asyncio.gather(*map(try_read_page, urls))
    failures = [each for each in outcomes if isinstance(each, Failure)]
    return Results([each for each in outcomes if isinstance(each, Result)], errors=failures)


def can_extract(ctx: ToolContext, objective: str) -> bool:
    return bool(objective and ctx.settings.parallel_api_key)


async def read_page(ctx: ToolContext, address: str) -> Result:
    """Fetch `address`, converting HTML to Markdown and returning other text unchanged."""
    async with http.open_url(ctx, address, ctx.settings.web_timeout, HEADERS) as response:
        url, media_type, charset = (
            http.strip_userinfo(response.url),
            http.get_media_type(response),
            response.charset_encoding,
        )
        if media_type.startswith(BINARY_MEDIA_TYPES) and not media_type.endswith("+xml"):
            raise _build_binary_error(response)
        data = b"".join([chunk async for chunk in http.iterate_body(response, MAX_PAGE_BYTES, DOWNLOAD_HINT)])
    if is_binary(data) and not (charset or "").startswith("utf-16"):
        raise _build_binary_error(response)
    if media_type in HTML_MEDIA_TYPES:
        return await _convert_html(data, url, charset or "", ctx.settings.web_timeout)
    if charset:
        return Result(url=url, full_content=data.decode(response.encoding or charset, "replace").removeprefix("\ufeff"))
    return Result(url=url, full_content=to_display_text(open_text_stream(io.BytesIO(data)).read()))


def _build_binary_error(response: httpx2.Response) -> ToolError:
    size = http.get_content_length(response)
    details = ", ".join(
        filter(None, [http.get_media_type(response) or "unknown media type", format_size(size) if size else ""])
    )
    return ToolError(f"{http.strip_userinfo(response.url)} is a binary file ({details}), not text.{DOWNLOAD_HINT}")


async def _convert_html(html: bytes, url: str, charset: str, timeout: float) -> Result:
    # -P keeps the workspace's own modules off the import path.
    command = (sys.executable, "-P", "-m", f"{__package__}.html_to_markdown", url, charset)
    process = await asyncio.create_subprocess_exec(
        *command, env=build_helper_environment(), stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    try:
        async with asyncio.timeout(timeout):
            output, _ = await process.communicate(html)
    except TimeoutError:
        raise ToolError(f"Converting {url} to Markdown timed out after {timeout:g} s.{DOWNLOAD_HINT}") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
    if process.returncode:
        raise ToolError(f"The HTML of {url} cannot be converted to Markdown.{DOWNLOAD_HINT}")
    return Result(url=url, **json.loads(output))
