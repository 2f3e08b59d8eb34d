"""Client for the parallel.ai search and extract APIs."""

from collections.abc import Sequence

from msgspec import Struct

from orchestrator.config.settings import Settings
from orchestrator.protocol.messages import Json
from orchestrator.toolkits.web.http import post_json
from orchestrator.toolkits.web.results import Failure, Result, Results

MAX_RESULT_COUNT = 20


class _Error(Struct):
    url: str
    error_type: str
    http_status_code: int | None = None


class _Response(Struct):
    results: list[Result]
    errors: list[_Error] = []


async def search_web(settings: Settings, query: str, count: int, *, news: bool) -> Results:
    objective = f"The latest news about: {query}" if news else query
    limit = {"max_results": min(count, MAX_RESULT_COUNT)}
    body = {"search_queries": [query], "objective": objective, "advanced_settings": limit}
    return Results((await _call_api(settings, "search", body)).results[:count])


async def extract_pages(settings: Settings, urls: Sequence[str], objective: str, *, full_content: bool) -> Results:
    body = {"urls": urls, "objective": objective or None, "advanced_settings": {"full_content": full_content}}
    response = await _call_api(settings, "extract", body)
    errors = [Failure(each.url, f"{each.error_type} {each.http_status_code or ''}".strip()) for each in response.errors]
    return Results(response.results, errors=errors)


async def _call_api(settings: Settings, endpoint: str, body: Json) -> _Response:
    url = f"{settings.parallel_api_base}/v1/{endpoint}"
    return await post_json(settings, url, body, _Response, settings.web_timeout, settings.parallel_api_key)
