"""Client for one model: metadata, completions, retries and workarounds for rejected requests."""

import asyncio
import re
import time

import msgspec
from msgspec.structs import replace

from orchestrator.config.settings import Effort
from orchestrator.llm import quirks
from orchestrator.llm.efforts import EFFORTS, find_nearest_effort
from orchestrator.llm.errors import (
    MODEL_LOAD_TIMEOUT_SECONDS,
    ContextOverflowError,
    ModelLoadingError,
    RequestRejectedError,
    SharedCacheFullError,
    TransientError,
)
from orchestrator.llm.http_request import stream_completion
from orchestrator.llm.message_transforms import apply_quirks
from orchestrator.llm.models import ModelInfo, fetch_model_info, list_models
from orchestrator.llm.pool import EndpointPool
from orchestrator.llm.protocols import load_adapter_class
from orchestrator.llm.protocols.base import Adapter, AdapterOptions
from orchestrator.llm.request import Request
from orchestrator.llm.response_builder import ReplyBuilder
from orchestrator.protocol.events import BackingOff, Notice, RequestStarted, Retrying, Sink
from orchestrator.protocol.messages import AssistantMessage, Json, Usage
from orchestrator.protocol.text import replace_surrogates

MAX_RETRY_DELAY_SECONDS = 60.0
LOADING_POLL_SECONDS = 0.5
MAX_CHARS_PER_TOKEN = 9
DEFAULT_REASONING_TOKENS = 8192
REASONING_MODEL = r"(^|/)(o\d|gpt-[5-9]|codex-|claude-|gemini-[3-9]|deepseek-reasoner)"
"""Matches models that reject `temperature` or perform worse with it."""
_QUIRK_NOTICES = {
    quirks.NO_TOOLS: "This model's template has no tools, so they go in the prompt. Prefer a model with tool calling.",
    quirks.NO_IMAGES: "This model does not support images, so they are omitted.",
}


class ModelClient:
    def __init__(
        self, pool: EndpointPool, spec: str, effort: Effort | None = None, default_provider: str | None = None
    ) -> None:
        self.pool, self._settings = pool, pool.settings
        self.effort = effort or pool.settings.reasoning_effort
        self._call_ids: set[str] = set()
        self._default_provider = default_provider
        self.select_model(spec)

    def select_model(self, spec: str) -> None:
        """Switch to `model`, or to `provider:model`."""
        spec = replace_surrogates(spec)
        provider, self._name = self.pool.resolve_model(spec, self._default_provider)
        self.endpoint = self.pool.get_endpoint(provider)
        self._has_unchecked_prefix = self.pool.needs_listing_check(spec, self.endpoint)
        is_qualified = provider and not self._has_unchecked_prefix  # A qualified name is not checked when reused.
        self.model = self._name and (f"{provider}:{self._name}" if is_qualified else spec)
        self.quirks = quirks.Quirks(self.endpoint.address, self._name)
        self._info: ModelInfo | None = None
        self._extra_body = self._settings.extra_body | self.endpoint.provider.extra_body
        self.configured_window = self.endpoint.provider.context_window or self._settings.context_window
        if isinstance(options := self._extra_body.get("options"), dict) and isinstance(options.get("num_ctx"), int):
            self.configured_window = options["num_ctx"]
        self._window = self.configured_window
        self._adapter: Adapter | None = None
        self._emitted_notices: set[str] = set()
        self._has_replied = self._has_cost = False

    async def check_provider(self) -> None:
        """Raise UsageError if the model names a provider that is not configured. No completion is sent before this."""
        while self._has_unchecked_prefix:
            await self.pool.require_listed_model(model := self.model, self.endpoint)
            if model == self.model:  # Otherwise select_model was called during the check.
                self._has_unchecked_prefix = False

    async def list_model_names(self) -> list[str]:
        """Return the model names of all reachable providers. Raise the first error if all of them fail."""
        names = list(self.pool.providers)
        listings = await asyncio.gather(
            *(list_models(self.pool.get_endpoint(name)) for name in names), return_exceptions=True
        )
        if all(isinstance(listing, BaseException) for listing in listings) and isinstance(listings[0], BaseException):
            raise listings[0]
        models = [
            (name, each)
            for name, listing in zip(names, listings, strict=True)
            if isinstance(listing, list)
            for each in listing
        ]
        return [f"{name}:{each.name}" if name else each.name for name, each in models]

    async def get_model_info(self) -> ModelInfo:
        if self._info:
            return self._info
        # A probe may load the model, so concurrent ones could reload it with different windows.
        async with self.endpoint.probe_lock:
            return self._info or await self._fetch_model_info()

    async def _fetch_model_info(self) -> ModelInfo:
        model = self.model
        info = await fetch_model_info(self.endpoint, self._name, self.configured_window)
        if not self.endpoint.is_local:
            await self.pool.catalogue.refresh_cache()
            info = self.pool.catalogue.enrich_model_info(self.endpoint.host, replace(info, name=self._name))
        if model != self.model:  # select_model was called during the probe.
            return await self._fetch_model_info()
        self._info = replace(info, price=self._settings.prices.get(self._name, info.price))
        self.quirks |= {
            quirk
            for quirk, is_supported in (
                (quirks.NO_TOOLS, info.supports_tools),
                (quirks.NO_IMAGES, info.supports_images),
            )
            if not is_supported
        }
        return self._info

    async def get_context_window(self) -> int | None:
        """Return the context window in tokens from the settings or the server, or None if unknown."""
        if self._window and not self._needs_model_info():
            return self._window
        info = await self.get_model_info()
        if self._window and info.window and info.server in ("ollama", "lm studio"):  # Both can truncate silently.
            return min(self._window, info.window)
        return self._window or info.window

    async def get_reasoning_limit(self) -> int | None:
        """Return the maximum reasoning tokens in a reply. By default, hosted models have none: they limit their own."""
        if self._settings.max_reasoning_tokens or not self.endpoint.is_local:
            return self._settings.max_reasoning_tokens
        window = await self.get_context_window()
        return window // 4 if window else DEFAULT_REASONING_TOKENS

    async def complete_request(self, request: Request, emit: Sink) -> AssistantMessage:
        """Return the complete reply to `request`, passing deltas and retry events to `emit`."""
        self.pool.cancel_warming()
        health = self.endpoint.health
        if delay := health.backoff_seconds:
            emit(
                BackingOff(
                    f"The server {'failed' if health.is_healthy else 'is unhealthy'}; waiting {delay:.0f} s to retry."
                )
            )
            await asyncio.sleep(delay)
        try:
            reply = await self._send_with_retries(request, emit)
        except BaseException:
            self.quirks.discard_pending()
            raise
        health.record_success()
        if not self._has_replied and self._info and self._info.server and not self._info.window:
            self._info = None  # The server reports the window only now that the model is loaded.
        self._has_replied = True
        self.quirks.confirm_pending()
        self._call_ids |= {call.id for call in reply.calls}
        usage = await self._record_cost(reply.usage, emit)
        if problem := self.pool.catalogue.take_problem():
            emit(Notice(problem))
        return replace(reply, usage=usage)

    async def warm_cache(self, request: Request) -> None:
        """Send `request` once, for one token, if the server runs the model itself and free of charge."""
        if not self.endpoint.is_local:
            return
        await self.check_provider()
        await self._load_model_info()
        if self._info and self._info.server and not (self._info.price or self._has_cost):
            request, extra_body = replace(request, max_tokens=1), _remove_token_limits(self._extra_body)
            adapter, body = self._prepare_request(request, extra_body, None)
            reply = ReplyBuilder(adapter.options.author, (), (), lambda event: None)
            await stream_completion(self.endpoint, adapter, body, reply, lambda event: None)

    async def _send_with_retries(self, request: Request, emit: Sink) -> AssistantMessage:
        max_retries, failure_count = self._settings.max_retries, 0
        permit_count, loading_deadline = 1, time.monotonic() + MODEL_LOAD_TIMEOUT_SECONDS
        while True:
            self.pool.check_budget()
            await self._load_model_info()
            adapter, body = self._prepare_request(request, self._extra_body, emit)
            reply = ReplyBuilder(
                adapter.options.author, request.callable_names, self._call_ids, emit, request.max_reasoning_tokens
            )
            try:
                await self.check_provider()
                async with self.endpoint.acquire_permits(permit_count):
                    emit(RequestStarted(self.model))
                    await stream_completion(self.endpoint, adapter, body, reply, emit)
                self._check_prompt_truncation(request, reply.usage, emit)
                return reply.build_message()
            except ContextOverflowError as error:
                self._window = error.window or self._window
                raise
            except (RequestRejectedError, TransientError) as error:
                if isinstance(error, ModelLoadingError) and time.monotonic() < loading_deadline:
                    self._emit_notice_once("The server is loading the model. Waiting for it.", emit)
                    await asyncio.sleep(LOADING_POLL_SECONDS)
                    continue
                if isinstance(error, SharedCacheFullError):
                    if failure_count >= max_retries:
                        raise ContextOverflowError(str(error), None) from None
                    permit_count = self._settings.max_concurrent_requests
                is_constrained = request.requires_call or request.skips_reasoning or request.output_schema
                if is_constrained and error.body and not reply.has_started:
                    request = replace(request, requires_call=False, skips_reasoning=False, output_schema=None)
                    continue
                # llama.cpp reports chat template errors as HTTP 500.
                if (
                    error.body
                    and not reply.has_started
                    and (
                        self.quirks.infer_restriction(error.body, request.messages, adapter.options.effort)
                        or self.quirks.infer_quirk(error.body, body, msgspec.json.encode(body).decode())
                    )
                ):
                    continue
                if isinstance(error, RequestRejectedError):
                    raise
                if (failure_count := failure_count + 1) > max_retries:
                    self.endpoint.health.record_failure()
                    raise
                backoff = self._settings.retry_backoff_base ** min(failure_count - 1, 32)
                seconds = min(backoff if error.retry_after is None else error.retry_after, MAX_RETRY_DELAY_SECONDS)
                emit(Retrying(str(error).rstrip(".") + ".", failure_count, max_retries, seconds))
                await asyncio.sleep(seconds)

    def _needs_model_info(self) -> bool:
        """Return whether requests depend on the metadata. Others do not wait for it."""
        return self.endpoint.is_local or self.endpoint.provider.protocol in ("anthropic", "ollama")

    async def _load_model_info(self) -> None:
        if self._info and self._info.was_unavailable and not self._has_replied:
            self._info = None
        if self._needs_model_info():
            await self.get_model_info()

    def _choose_effort(self, info: ModelInfo, emit: Sink | None) -> Effort | None:
        if not self.effort or info.supports_reasoning is False:
            return None
        accepted = set(info.efforts or EFFORTS)
        if self.endpoint.provider.protocol == "anthropic":
            accepted.add("none")  # Sent as a thinking type, so it is not among the listed efforts.
        effort = find_nearest_effort(self.effort, accepted - self.quirks.rejected_efforts)
        if emit and effort != self.effort:
            self._emit_notice_once(
                f"{self.model} does not accept the effort {self.effort}; using {effort or 'its default'}.", emit
            )
        return effort

    def _prepare_request(self, request: Request, extra_body: Json, emit: Sink | None) -> tuple[Adapter, Json]:
        info, provider = self._info or ModelInfo(self._name), self.endpoint.provider
        supports_temperature = info.supports_temperature and not re.search(REASONING_MODEL, self._name)
        options = AdapterOptions(
            self._settings,
            model=self._name,
            author=self.model if provider.protocol == "chat" else f"{provider.protocol} {self.model}",
            temperature=self._settings.temperature if supports_temperature else None,
            effort=self._choose_effort(info, emit),
            max_output_tokens=info.max_output_tokens,
            quirks=frozenset(self.quirks),
            reports_progress=info.server == "llama.cpp",
            window=info.window if info.server == "ollama" else self.configured_window,
            efforts=info.efforts,
        )
        adapter_class = load_adapter_class(info.protocol or provider.protocol)
        if not self._adapter or self._adapter.options != options or type(self._adapter) is not adapter_class:
            self._adapter = adapter_class(options)
        if emit and quirks.NO_TOOLS in self.quirks and request.tools:
            self._emit_notice_once(_QUIRK_NOTICES[quirks.NO_TOOLS], emit)
        if (
            emit
            and quirks.NO_IMAGES in self.quirks
            and any(getattr(each, "images", ()) for each in request.messages[-8:])
        ):
            self._emit_notice_once(_QUIRK_NOTICES[quirks.NO_IMAGES], emit)
        body = self._adapter.build_body(apply_quirks(request, self.quirks))
        body = self._adapter.add_extra_fields(body, extra_body)
        return self._adapter, self.quirks.remove_unsupported_fields(
            {field: value for field, value in body.items() if value is not None}
        )

    def _check_prompt_truncation(self, request: Request, usage: Usage | None, emit: Sink) -> None:
        """Warn if the server silently truncated the prompt. Raise ContextOverflowError if that reveals the window."""
        if not usage or not usage.prompt_tokens or not self.endpoint.is_local:
            return
        prompt_tokens, prompt_chars = (
            usage.prompt_tokens,
            len(request.system) + sum(len(message.text) for message in request.messages),
        )
        if prompt_tokens * MAX_CHARS_PER_TOKEN < prompt_chars:
            self._emit_notice_once(
                f"The server read only {prompt_tokens:,} tokens of a prompt of {prompt_chars:,} characters, "
                "so it is truncating prompts. "
                "Give it a larger window (OLLAMA_CONTEXT_LENGTH, or -c for llama.cpp), or lower context_window.",
                emit,
                key="truncation",
            )
            if (
                prompt_tokens >= 1024 and -prompt_tokens % 1024 < 8
            ):  # Near a multiple of 1024, so it is the context window.
                raise ContextOverflowError("The server truncated the prompt.", prompt_tokens + -prompt_tokens % 1024)

    async def _record_cost(self, usage: Usage | None, emit: Sink) -> Usage | None:
        if usage and usage.cost is None and (price := (await self.get_model_info()).price):
            usage = replace(usage, cost=price.compute_cost(usage))
        if usage and usage.cost is not None:
            self.pool.total_cost += usage.cost
            self._has_cost |= usage.cost > 0
        elif self._settings.max_cost is not None:
            self._emit_notice_once(
                f"max_cost cannot be enforced: the cost of {self.model} is unknown. Add it to `prices`.", emit
            )
        return usage

    def _emit_notice_once(self, text: str, emit: Sink, key: str = "") -> None:
        if (key or text) not in self._emitted_notices:
            self._emitted_notices.add(key or text)
            emit(Notice(text))


def _remove_token_limits(fields: Json) -> Json:
    return {
        name: _remove_token_limits(value) if name == "options" and isinstance(value, dict) else value
        for name, value in fields.items()
        if name not in ("max_tokens", "max_completion_tokens", "n_predict", "num_predict")
    }
