"""Embed text as unit vectors. Only `download_model` accesses the network."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.config.settings import DEFAULT_EMBEDDING_MODEL
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.retrieval.wordpiece import encode_text

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

DOWNLOAD_MB = 24
MAX_TOKENS = 128
_MODEL_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

Embed = Callable[[Sequence[str]], "NDArray[float32]"]


class ModelUnavailableError(OrchestratorError):
    pass


def download_model(model: str, *, silent: bool = False) -> None:
    from huggingface_hub import hf_hub_download, utils

    _require_onnxruntime(model)
    if silent:
        utils.disable_progress_bars()  # type: ignore[attr-defined]
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It logs each retry; the final error is enough.
    try:
        if model == DEFAULT_EMBEDDING_MODEL:
            for name in _MODEL_FILES:
                hf_hub_download(model, name)
        else:
            _load_sentence_transformer(model, offline=False)
    except UsageError:
        raise
    except Exception as error:  # huggingface_hub propagates the exceptions of its HTTP library.
        raise ModelUnavailableError(f"Cannot download {model}: {describe_error(error).splitlines()[0]}") from None


def can_run(model: str) -> bool:
    return find_spec("onnxruntime" if model == DEFAULT_EMBEDDING_MODEL else "sentence_transformers") is not None


def describe_requirement(model: str) -> str:
    """Name what must be installed for `can_run(model)`."""
    if model == DEFAULT_EMBEDDING_MODEL:
        return "onnxruntime, which on an Intel Mac requires Python 3.13 or older"
    return "the sentence-transformers extra"


def is_downloaded(model: str) -> bool:
    if model == DEFAULT_EMBEDDING_MODEL:
        return all(_find_cached_file(model, name) for name in _MODEL_FILES)
    names = (model, f"sentence-transformers/{model}")  # The library accepts short names for its own models.
    return os.path.isdir(os.path.expanduser(model)) or any(_find_cached_file(name, "config.json") for name in names)


def load_embedder(model: str) -> Embed:
    _require_onnxruntime(model)
    if not is_downloaded(model):
        raise ModelUnavailableError(f"The embedding model {model} is not downloaded. `orchestrator index` fetches it.")
    try:
        if model == DEFAULT_EMBEDDING_MODEL:
            return _load_onnx_embedder(*(_find_cached_file(model, name) for name in _MODEL_FILES))
        transformer = _load_sentence_transformer(model, offline=True)
    except Exception as error:  # Each runtime raises different exceptions for a corrupt file.
        raise ModelUnavailableError(f"Cannot load the embedding model {model}: {error}") from None
    return lambda texts: transformer.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)


def _require_onnxruntime(model: str) -> None:
    if model == DEFAULT_EMBEDDING_MODEL and not can_run(model):
        raise ModelUnavailableError(f"The embedding model {model} needs {describe_requirement(model)}.")


def _find_cached_file(model: str, name: str) -> str:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(path := try_to_load_from_cache(model, name), str):
            return path
    return ""


def _load_onnx_embedder(weights: str, tokenizer_file: str) -> Embed:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import numpy
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # Leave the other cores to the user's model.
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    vocabulary = json.loads(Path(tokenizer_file).read_bytes())["model"]["vocab"]

    def embed_text(text: str) -> "NDArray[float32]":
        """Embed without batching, because a quantized model's output depends on the rest of the batch."""
        tokens = encode_text(text[: MAX_TOKENS * 8], vocabulary)[: MAX_TOKENS - 2]
        ids = numpy.array([[vocabulary["[CLS]"], *tokens, vocabulary["[SEP]"]]], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        mean: NDArray[float32] = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / numpy.linalg.norm(mean)

    return lambda texts: numpy.stack([embed_text(text) for text in texts])


def _load_sentence_transformer(model: str, *, offline: bool) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging as transformers_logging  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        raise UsageError(f"embedding_model {model} needs {describe_requirement(model)}.") from None
    transformers_logging.set_verbosity_error()
    if offline:
        transformers_logging.disable_progress_bar()  # The loading progress bar would corrupt the REPL's display.
    return SentenceTransformer(os.path.expanduser(model), local_files_only=offline)
