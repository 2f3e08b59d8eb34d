"""Form handlers that save and remove providers. A provider's identity is its name."""

from copy import copy
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace
from starlette.datastructures import FormData

from orchestrator.canvas.actions import get_field
from orchestrator.canvas.form_errors import FieldError, attribute_errors, require_confirmation
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.user_config import apply_settings, load_current_settings, read_user_config, read_user_table
from orchestrator.canvas.view_state import View
from orchestrator.config.json_files import convert_value
from orchestrator.config.loader import normalize_base_url
from orchestrator.config.providers import KNOWN_PROVIDERS, Provider
from orchestrator.config.settings import Settings
from orchestrator.llm.discovery import list_provider_models
from orchestrator.llm.errors import KeyRejectedError
from orchestrator.protocol.errors import ModelError, UsageError
from orchestrator.protocol.messages import Json

MODEL_SETTINGS = ("model", "designer_model", "node_model")
CREDENTIAL_FIELDS = ("api_key", "api_key_command", "oauth")


async def save_provider(state: CanvasState, view: View, form: FormData) -> None:
    """Test and save a provider. A typed key is kept only in memory unless the `store` field is set."""
    state.require_idle(include_runs=True)
    name, key, changes = _parse_form(form)
    settings = load_current_settings(state)
    current = settings.providers.get(name)
    stored = _read_stored_entry(name, current)
    old_urls = [current.api_base, stored.get("api_base", current.api_base)] if current else []
    is_new_host = not all(_is_same_host(url, changes["api_base"]) for url in old_urls)

    entry: Json = msgspec.to_builtins(current or Provider()) | changes
    if key:
        entry = _remove_credentials(entry) | {"api_key": key}
    provider = convert_value(entry, Provider, "The provider")
    if current and (provider != current or is_new_host):
        moves_key = is_new_host and not key and any(field in stored | entry for field in CREDENTIAL_FIELDS)
        host = urlsplit(provider.api_base).hostname
        consequence = f", and send its saved key to {host}" if moves_key else ""
        require_confirmation(form, f"Replace the provider {name}{consequence}?")
    if not (get_field(form, "skip_test") or provider.oauth):  # Sign-in is possible only after saving.
        await _test_connection(provider, settings)

    transient = _get_transient_providers(state)
    is_key_in_memory = bool(transient.pop(name, None) or key)
    should_store = is_key_in_memory and bool(get_field(form, "store"))
    if should_store or (key and is_new_host):
        stored = _remove_credentials(stored)
    if should_store:
        stored["api_key"] = provider.api_key
    elif is_key_in_memory:
        transient[name] = entry
    await apply_settings(state, {"providers": {name: stored | changes}}, {"providers": transient})


async def remove_provider(state: CanvasState, view: View, form: FormData) -> None:
    name, transient = get_field(form, "name"), _get_transient_providers(state)
    if not transient.pop(name, None) and name not in read_user_table("providers"):
        if name in load_current_settings(state).providers:
            raise UsageError(f"{name} comes from this workspace's own settings. Remove it there.")
        if name not in state.controller.settings.providers:
            return
    changes = _qualify_bare_models(state, name)
    _reject_ambiguous_models(state, name, changes)
    await apply_settings(state, changes | {"providers": {name: None}}, {"providers": transient})


def _parse_form(form: FormData) -> tuple[str, str, Json]:
    """Return the provider's name, the typed key, and the other fields to change."""
    name, key = get_field(form, "name").strip(), get_field(form, "key").strip()
    if not name or not name.isprintable() or ":" in name or "/" in name:
        raise FieldError("name", "A provider needs a name with no colon or slash.")
    if not (key.isascii() and key.isprintable()):
        raise FieldError("key", "The key contains non-ASCII or control characters. Check for a copy-paste error.")
    with attribute_errors("url"):
        changes = {"api_base": normalize_base_url(get_field(form, "url"), "The address")}
    return name, key, changes | ({"protocol": protocol} if (protocol := get_field(form, "protocol")) else {})


def _read_stored_entry(name: str, current: Provider | None) -> Json:
    """Return the entry in config.json. A known provider's defaults are added, since `api_base` disables them."""
    stored: Json = read_user_table("providers").get(name, {})
    if current and name in KNOWN_PROVIDERS and not stored.get("api_base"):
        variable, url, protocol = KNOWN_PROVIDERS[name]
        key_reference = {"api_key": f"env:{variable}"} if current.api_key else {}
        return {"protocol": protocol} | key_reference | stored | {"api_base": url}
    return stored


def _is_same_host(old_url: str, new_url: str) -> bool:
    """A change from HTTPS to HTTP counts as another host, since it exposes the key."""
    old, new = urlsplit(old_url), urlsplit(new_url)
    return old.hostname == new.hostname and new.scheme in (old.scheme, "https")


def _remove_credentials(entry: Json) -> Json:
    return {field: value for field, value in entry.items() if field not in CREDENTIAL_FIELDS}


def _get_transient_providers(state: CanvasState) -> Json:
    """Return a copy of the entries whose keys are only in memory."""
    return dict(state.controller.launch.flags.get("providers", {}))


async def _test_connection(provider: Provider, settings: Settings) -> None:
    secrets = (*settings.extra_secrets, *filter(None, [provider.api_key]))  # An error response may quote the key.
    try:
        await list_provider_models(provider, replace(settings, extra_secrets=secrets))
    except ModelError as error:
        raise FieldError("key" if isinstance(error, KeyRejectedError) else "url", f"Not saved. {error}") from None


def _qualify_bare_models(state: CanvasState, provider: str) -> Json:
    """Return the bare model settings that use `provider` with its prefix, so that they do not move to the next one."""
    config, pool = read_user_config(), state.controller.models.pool
    specs = {key: config.get(key) for key in MODEL_SETTINGS}
    return {
        key: f"{provider}:{spec}"
        for key, spec in specs.items()
        if spec and spec == getattr(pool.settings, key) and pool.resolve_model(spec) == (provider, spec)
    }


def _reject_ambiguous_models(state: CanvasState, provider: str, changes: Json) -> None:
    """Raise UsageError if, without `provider`, a setting such as `mine:7b` would name a model of another server."""
    pool = state.controller.models.pool
    remaining_pool = copy(pool)
    remaining_pool.providers = {name: each for name, each in pool.providers.items() if name != provider}
    for key in MODEL_SETTINGS if remaining_pool.providers else ():
        spec = changes.get(key) or getattr(pool.settings, key) or ""
        is_own = spec.startswith(f"{provider}:") and pool.resolve_model(spec)[1] != spec
        if is_own and not remaining_pool.has_unknown_prefix(spec):
            raise UsageError(
                f"{key} is {spec}, which would go to another server. Change it before removing {provider}."
            )
