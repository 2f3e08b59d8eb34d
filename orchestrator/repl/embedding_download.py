"""Offer to download the embedding model, and download it."""

from collections.abc import Callable

from orchestrator.config.preferences import update_preferences
from orchestrator.config.settings import DEFAULT_EMBEDDING_MODEL
from orchestrator.protocol.errors import UsageError
from orchestrator.repl.interface import Interface
from orchestrator.retrieval import embedder
from orchestrator.runtime.controller import SessionController
from orchestrator.workspace.threads import run_in_thread


class EmbeddingDownload:
    def __init__(self, controller: SessionController, ui: Interface, request_reindex: Callable[[], None]) -> None:
        self._model, self._ui, self._request_reindex = controller.settings.embedding_model, ui, request_reindex
        self._has_offered = controller.launch.preferences.fetch_embedding_model is not None

    async def offer_model(self) -> None:
        """Offer to download the default embedding model, unless the user has answered before."""
        if self._has_offered or self._model != DEFAULT_EMBEDDING_MODEL:
            return
        self._has_offered = True
        if not await run_in_thread(lambda: embedder.is_downloaded(DEFAULT_EMBEDDING_MODEL)):
            question = f"Download a {embedder.DOWNLOAD_MB} MB model from huggingface.co, to enable semantic search?"
            is_accepted = await self._ui.dialogs.ask_confirmation(question, default=True)
            update_preferences(fetch_embedding_model=is_accepted)
            if is_accepted:
                await self.fetch_model()

    async def fetch_model(self) -> None:
        if not (model := self._model):
            raise UsageError("Vectors are off, since embedding_model is null.")
        self._ui.transcript.start_activity(f"Downloading {model}")
        await run_in_thread(lambda: embedder.download_model(model, silent=True))
        self._request_reindex()
        self._ui.show_note("Embeddings are being computed in the background.")
