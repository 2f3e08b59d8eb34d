"""Endpoints and accumulated cost, shared by all agents in a process."""

import asyncio
import re
from collections.abc import Coroutine

from orchestrator.config.providers import KNOWN_PROVIDERS, Provider
from orchestrator.config.settings import Settings
from orchestrator.llm.catalogue import Catalogue
from orchestrator.llm.endpoint import Endpoint
from orchestrator.llm.errors import ModelLoadingError, TransientError
from orchestrator.llm.models import list_models
from orchestrator.llm.ollama_models import is_same_model
from orchestrator.protocol.advice import Advice
from orchestrator.protocol.errors import LimitReached, ModelError, UsageError

_OLLAMA_TAG = r"(?:latest|cloud|instruct|text|v\d[\d.]*|\d[\d.x]*[bm])(?:-.*)?"
"""`mistral:7b` is a local model, whose conversation must not go to the provider `mistral`."""


class EndpointPool:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.catalogue = settings, Catalogue(settings)
        self.providers = dict(settings.providers)
        """Providers by name. The provider configured by `api_base` has the name ""."""
        if settings.api_base:
            default = Provider(
                settings.api_base, settings.api_key, settings.protocol, api_key_command=settings.api_key_command
            )
            self.providers = {"": default} | self.providers
        self.total_cost = 0.0
        self._warming_task: asyncio.Task[None] | None = None
        self._endpoints: dict[str, Endpoint] = {}

    def resolve_model(self, spec: str, default_provider: str | None = None) -> tuple[str, str]:
        """Split `provider:model` into its two names. A bare `model` uses `default_provider`, or else the first."""
        name, colon, model = spec.partition(":")
        is_ollama_tag = name in KNOWN_PROVIDERS and re.fullmatch(_OLLAMA_TAG, model)
        if colon and name in self.providers and not is_ollama_tag:
            return name, model
        if not self.providers:
            problem = f"There is no provider {name}. " if self.has_unknown_prefix(spec) else ""
            raise UsageError(f"{problem}No model server is set. {Advice.ADD_SERVER}")
        return next(iter(self.providers)) if default_provider is None else default_provider, spec

    def has_unknown_prefix(self, spec: str) -> bool:
        """Return whether `spec` may name a provider that is not configured. Only a server's listing can refute that."""
        name, colon, tag = spec.partition(":")
        is_tagged_model = "/" in name or tag.isdecimal() or re.fullmatch(_OLLAMA_TAG, tag)
        return bool(colon and name) and name not in self.providers and not is_tagged_model

    def needs_listing_check(self, spec: str, endpoint: Endpoint) -> bool:
        """Return whether `spec` has an unknown prefix, or has an Ollama tag and goes to a remote `endpoint`."""
        name, _, tag = spec.partition(":")
        is_ambiguous = name and "/" not in name and name not in self.providers and re.fullmatch(_OLLAMA_TAG, tag)
        return self.has_unknown_prefix(spec) or bool(is_ambiguous and not endpoint.is_local)

    async def require_listed_model(self, spec: str, endpoint: Endpoint) -> None:
        """Raise an error that names the unknown prefix of `spec`, unless `endpoint` lists all of `spec` as a model.

        If `spec` ends in an Ollama tag, a missing listing is not an error.
        """
        is_listing_required = self.has_unknown_prefix(spec)
        problem = f"There is no provider {spec.partition(':')[0]} for the model {spec}"
        try:
            models = await list_models(endpoint)
        except ModelLoadingError:
            raise
        except ModelError as error:
            if not is_listing_required:
                return
            error_type = TransientError if isinstance(error, TransientError) else UsageError
            raise error_type(f"{problem}, and listing the default server's models failed. {error}") from None
        is_listed = any(is_same_model(each.name.casefold(), spec.casefold()) for each in models)
        if not is_listed and (models or is_listing_required):
            raise UsageError(f"{problem}, and {endpoint.address} lists no such model. {Advice.ADD_PROVIDER}")

    def get_endpoint(self, name: str) -> Endpoint:
        if name not in self._endpoints:
            self._endpoints[name] = Endpoint(self.providers[name], self.settings, name)
        return self._endpoints[name]

    def check_budget(self) -> None:
        if (max_cost := self.settings.max_cost) is not None and self.total_cost >= max_cost:
            raise LimitReached(f"Stopped: ${self.total_cost:.4g} is spent, and max_cost is ${max_cost:g}.")

    def start_warming(self, warming: Coroutine[None, None, None]) -> None:
        """Run `warming` in the background, until it ends, a real request starts, or other warming replaces it."""
        self.cancel_warming()
        self._warming_task = asyncio.create_task(warming)

    def cancel_warming(self) -> None:
        if self._warming_task:
            self._warming_task.cancel()

    async def close(self) -> None:
        self.cancel_warming()
        await asyncio.gather(*filter(None, [self._warming_task]), return_exceptions=True)
        for endpoint in self._endpoints.values():
            await endpoint.close()
