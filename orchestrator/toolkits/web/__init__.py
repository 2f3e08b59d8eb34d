"""Web tools. `providers.search_web` and `fetch.fetch_pages` return structured results for use from code."""
