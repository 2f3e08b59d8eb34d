"""Provider configuration, and defaults for known hosted providers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.protocol.messages import Json, Usage

Protocol = Literal["chat", "anthropic", "responses", "gemini", "ollama"]
ContextWindow = Annotated[int, Meta(ge=1024)]


class Price(Struct, frozen=True):
    """Prices in dollars per million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float | None = None
    cache_write: float | None = None
    tiers: "dict[int, Price]" = {}
    """By number of prompt tokens, the price of a request that exceeds it."""

    def compute_cost(self, usage: Usage) -> float:
        """Return the cost of one request, in dollars."""
        thresholds = [size for size in self.tiers if usage.prompt_tokens > size]
        price = self.tiers[max(thresholds)] if thresholds else self
        uncached_tokens = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
        counts_and_rates = (
            (uncached_tokens, price.input),
            (usage.cached_tokens, price.cache_read),
            (usage.cache_write_tokens, price.cache_write),
            (usage.completion_tokens, price.output),
        )
        return sum(count * (price.input if rate is None else rate) for count, rate in counts_and_rates) / 1e6


class ProviderOAuth(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    client_id: Annotated[str, Meta(min_length=1)]
    authorization_url: str
    token_url: str
    scope: str = ""
    redirect_uri: str | None = None
    client_secret: str | None = None
    issuer: str | None = None


class Provider(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    api_base: str = ""
    api_key: str | None = None
    protocol: Protocol = "chat"
    context_window: ContextWindow | None = None
    extra_body: Json = {}
    api_key_command: str | None = None
    oauth: ProviderOAuth | None = None


KNOWN_PROVIDERS: dict[str, tuple[str, str, Protocol]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1", "anthropic"),
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1", "responses"),
    "google": ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta", "gemini"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "chat"),
    "deepseek": ("DEEPSEEK_API_KEY", "https://api.deepseek.com", "chat"),
    "mistral": ("MISTRAL_API_KEY", "https://api.mistral.ai/v1", "chat"),
    "groq": ("GROQ_API_KEY", "https://api.groq.com/openai/v1", "chat"),
    "cerebras": ("CEREBRAS_API_KEY", "https://api.cerebras.ai/v1", "chat"),
    "xai": ("XAI_API_KEY", "https://api.x.ai/v1", "chat"),
}
"""Maps a models.dev provider name to its API key variable, base URL and protocol."""
