"""Model server setup, for the first run and `/setup`."""

import importlib.util
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import msgspec

from orchestrator.config.json_files import update_user_settings
from orchestrator.config.loader import normalize_base_url
from orchestrator.config.preferences import update_preferences
from orchestrator.config.providers import KNOWN_PROVIDERS, Provider
from orchestrator.config.settings import SUGGESTED_MODEL, Settings
from orchestrator.llm import embedded, model_files
from orchestrator.llm.catalogue import Catalogue
from orchestrator.llm.discovery import discover_local_servers, list_provider_models
from orchestrator.protocol.errors import ModelError, UsageError
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import format_count
from orchestrator.repl.interface import Interface
from orchestrator.workspace.text import format_size
from orchestrator.workspace.threads import run_in_thread

BAR_CELLS = 20
_SERVER_NAMES_BY_PORT = {":11434/": "Ollama", ":1234/": "LM Studio", ":8080/": "llama.cpp", ":8000/": "vLLM"}


class SetupWizard:
    def __init__(self, ui: Interface, settings: Settings) -> None:
        self._ui, self._settings = ui, settings

    async def run(self) -> bool:
        """Return whether a choice was saved. If a choice fails, show the list again."""
        while True:
            options = await self._list_options()
            if (choice := await self._ui.dialogs.ask_choice("Where should the model run?", list(options))) is None:
                return False
            try:
                if updates := await list(options.values())[choice]():
                    self._ui.show_note(f"Saved in {update_user_settings(updates)}. /setup changes it.")
                    update_preferences(model=None, model_endpoint=None)
                    return True
            except (ModelError, UsageError) as error:
                self._ui.show_error(str(error))

    async def _list_options(self) -> dict[str, Callable[[], Awaitable[Json | None]]]:
        options: dict[str, Callable[[], Awaitable[Json | None]]] = {}
        for url, models in (await discover_local_servers(self._settings)).items():
            name = next((name for port, name in _SERVER_NAMES_BY_PORT.items() if port in url), "The server")
            options[f"{name} at {url}, with {format_count(len(models), 'model')}"] = partial(
                self._configure_server, Provider(url)
            )
        for name, (variable, url, protocol) in KNOWN_PROVIDERS.items():
            if key := os.environ.get(variable):
                provider = Provider(url, key, protocol)
                options[f"{name}, with the key in {variable}"] = partial(
                    self._configure_provider, name, provider, variable
                )
        extra_hint = "" if importlib.util.find_spec("xllamacpp") else " (needs the `local` extra)"
        return options | {
            f"Here, in the embedded engine{extra_hint}": self._configure_embedded,
            "At a custom URL": self._configure_custom_url,
            "At a hosted provider from the models.dev list": self._configure_catalogue_provider,
        }

    async def _configure_server(self, provider: Provider) -> Json | None:
        model = await self._choose_model(provider)
        settings = {"api_base": provider.api_base, "api_key": provider.api_key, "protocol": None, "local_model": None}
        return settings | {"model": model} if model else None

    async def _configure_provider(self, name: str, provider: Provider, variable: str = "") -> Json | None:
        """Return the settings for `provider`. A key from `variable` is saved as a reference, not by value."""
        model = await self._choose_model(provider)
        await Catalogue(self._settings).refresh_cache()
        entry = msgspec.to_builtins(provider) | ({"api_key": f"env:{variable}"} if variable else {})
        return {"providers": {name: entry}, "model": f"{name}:{model}", "local_model": None} if model else None

    async def _configure_custom_url(self) -> Json | None:
        if not (url := await self._ui.dialogs.ask_text("The server's URL, such as http://localhost:8080/v1")):
            return None
        url = normalize_base_url(url if "://" in url else f"http://{url}", "The server address")
        key = await self._ask_api_key("Its key, or just Enter if it needs none")
        return None if key is None else await self._configure_server(Provider(url, key or None))

    async def _configure_catalogue_provider(self) -> Json | None:
        await (catalogue := Catalogue(self._settings)).refresh_cache()
        catalogue_urls = {
            name: each.api for name, each in catalogue.load_providers().items() if each.api and "compatible" in each.npm
        }
        builtin_providers = {
            name: Provider(url, protocol=protocol) for name, (_, url, protocol) in KNOWN_PROVIDERS.items()
        }
        providers = builtin_providers | {
            name: Provider(url.rstrip("/"))
            for name, url in sorted(catalogue_urls.items())
            if name not in builtin_providers
        }
        if (choice := await self._ui.dialogs.ask_choice("Which provider?", list(providers))) is None:
            return None
        name, provider = list(providers.items())[choice]
        key = await self._ask_api_key(f"Your key for {provider.api_base}")
        return await self._configure_provider(name, msgspec.structs.replace(provider, api_key=key)) if key else None

    async def _configure_embedded(self) -> Json | None:
        embedded.require_engine()
        question = f"A GGUF file or a model on Hugging Face, or just Enter for {SUGGESTED_MODEL}"
        if (answer := await self._ui.dialogs.ask_text(question)) is None:
            return None
        model = answer or SUGGESTED_MODEL
        location = await run_in_thread(lambda: model_files.locate_model(model))
        if isinstance(location, model_files.Download):
            await confirm_and_download(self._ui, location)
        return {"local_model": str(location) if Path(model).expanduser().is_file() else model, "model": None}

    async def _ask_api_key(self, question: str) -> str | None:
        key = await self._ui.dialogs.ask_text(question, hidden=True)
        if key and not (key.isascii() and key.isprintable()):
            raise UsageError("The API key must contain only printable ASCII characters.")
        return key

    async def _choose_model(self, provider: Provider) -> str | None:
        if not (models := await list_provider_models(provider, self._settings)):
            return await self._ui.dialogs.ask_text("The server lists no models. Enter a model name")
        choice = 0 if len(models) == 1 else await self._ui.dialogs.ask_choice("Which model?", models)
        return None if choice is None else models[choice]


async def confirm_and_download(ui: Interface, download: model_files.Download) -> Path:
    question = f"Download {download.name} ({format_size(download.size)}) from huggingface.co/{download.repository}?"
    if not await ui.dialogs.ask_confirmation(question, default=True):
        raise UsageError("Nothing was downloaded.")
    is_active = True

    def report_progress(done: int, total: int) -> None:
        if not is_active:
            raise InterruptedError
        filled = BAR_CELLS * done // max(total, 1)
        ui.transcript.update_activity(f"{'█' * filled}{'·' * (BAR_CELLS - filled)} {done:,} of {total:,} MB")

    ui.transcript.start_activity("Downloading")
    ui.schedule_repaint()
    try:
        return await run_in_thread(lambda: model_files.download_model(download, report_progress))
    finally:
        is_active = False
        ui.transcript.end_activity()
