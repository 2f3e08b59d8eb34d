"""Select the search provider by which API key is configured."""

from orchestrator.config.settings import Settings
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.web import parallel_ai, serper
from orchestrator.toolkits.web.results import Results

MAX_RESULT_COUNT = 100


async def search_web(settings: Settings, query: str, count: int = 10, kind: serper.SearchKind = "search") -> Results:
    if not query.strip():
        raise ToolError("The query is empty.")
    if not 1 <= count <= MAX_RESULT_COUNT:
        raise ToolError(f"The number of results must be from 1 to {MAX_RESULT_COUNT}, got {count}.")
    if settings.serper_api_key:
        return await serper.search_web(settings, query, count, kind)
    if kind == "images":
        raise ToolError("Image search has no key. The user must set SERPER_API_KEY.")
    if settings.parallel_api_key:
        return await parallel_ai.search_web(settings, query, count, news=kind == "news")
    raise ToolError("Web search has no key. The user must set SERPER_API_KEY or PARALLEL_API_KEY.")
