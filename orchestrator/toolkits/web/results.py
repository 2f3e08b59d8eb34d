"""Provider-independent search and fetch results, serializable with `msgspec.to_builtins`."""

from msgspec import Struct


class Result(Struct, kw_only=True):
    url: str = ""
    title: str | None = None
    excerpts: list[str] = []
    publish_date: str | None = None
    full_content: str | None = None
    image_url: str | None = None


class Failure(Struct):
    url: str
    error: str


class Results(Struct):
    results: list[Result]
    answers: list[Result] = []
    """Direct answers from the search engine, such as the answer box and knowledge graph."""
    errors: list[Failure] = []
