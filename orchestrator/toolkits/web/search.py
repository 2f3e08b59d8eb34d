"""Web search tools, which format the results as text for the model."""

from orchestrator.protocol.effects import WebSearch
from orchestrator.protocol.text import format_count, mask_secrets
from orchestrator.toolkits.web.providers import search_web
from orchestrator.toolkits.web.results import Result
from orchestrator.toolkits.web.serper import SearchKind
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool

MAX_EXCERPT_CHARS = 1500


@tool(effects=[WebSearch()])
async def web_search(ctx: ToolContext, query: str, num_results: int = 10) -> ToolResult:
    """Search the web. Gives titles, links and excerpts: use read_url for a whole page."""
    return await _run_search(ctx, query, num_results, "search")


@tool(effects=[WebSearch()])
async def web_search_news(ctx: ToolContext, query: str, num_results: int = 8) -> ToolResult:
    """Search the web for recent news articles."""
    return await _run_search(ctx, query, num_results, "news")


@tool(effects=[WebSearch()])
async def web_search_images(ctx: ToolContext, query: str, num_results: int = 5) -> ToolResult:
    """Search the web for pictures. Gives their URLs: use download_url to save one."""
    return await _run_search(ctx, query, num_results, "images")


async def _run_search(ctx: ToolContext, query: str, count: int, kind: SearchKind) -> ToolResult:
    response = await search_web(ctx.settings, query, count, kind)
    entries = [(f"{number}.", each) for number, each in enumerate(response.results, 1)]
    entries += [("Answer:", each) for each in response.answers]
    if not entries:
        return ToolResult(f"No results for {query}.", summary="no results")
    # Truncate the excerpts so that every link fits within the output limit.
    headings = [_format_heading(label, each) for label, each in entries]
    excerpt_limit = min(max((ctx.output_limit - sum(map(len, headings))) // len(entries) - 4, 0), MAX_EXCERPT_CHARS)
    excerpts = [mask_secrets(" ".join(" ".join(each.excerpts).split()), ctx.settings.secrets) for _, each in entries]
    blocks = [
        f"{heading}\n{excerpt[:excerpt_limit]}{'…' if len(excerpt) > excerpt_limit else ''}".strip()
        for heading, excerpt in zip(headings, excerpts, strict=True)
    ]
    return ToolResult("\n\n".join(blocks), summary=format_count(len(response.results), "result"))


def _format_heading(label: str, result: Result) -> str:
    title = " ".join(filter(None, [label, result.title, result.publish_date and f"({result.publish_date})"]))
    return "\n".join(filter(None, [title, result.url, result.image_url and f"Image: {result.image_url}"]))
