"""Discover model servers on this machine."""

import asyncio
from contextlib import suppress

from orchestrator.config.providers import Provider
from orchestrator.config.settings import Settings
from orchestrator.llm.endpoint import Endpoint
from orchestrator.llm.models import list_models
from orchestrator.protocol.errors import ModelError

PROBE_TIMEOUT_SECONDS = 2


async def list_provider_models(provider: Provider, settings: Settings) -> list[str]:
    endpoint = Endpoint(provider, settings)
    try:
        return [model.name for model in await list_models(endpoint)]
    finally:
        await endpoint.close()


async def discover_local_servers(settings: Settings) -> dict[str, list[str]]:
    """Return the model names of each reachable URL in `settings.local_servers`. No API key is sent."""

    async def probe_server(url: str) -> list[str]:
        with suppress(ModelError, TimeoutError):
            return await asyncio.wait_for(list_provider_models(Provider(url), settings), PROBE_TIMEOUT_SECONDS)
        return []

    model_lists = await asyncio.gather(*map(probe_server, settings.local_servers))
    return {url: models for url, models in zip(settings.local_servers, model_lists, strict=True) if models}
