"""The semble peer, and a temporary home directory for the search benchmarks."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.bench import BenchmarkError
from benchmarks.peers import PythonPeer
from orchestrator.config.settings import DEFAULT_EMBEDDING_MODEL
from orchestrator.retrieval.embedder import download_model

_PACKAGE = PythonPeer("semble-0.7.0", ("semble==0.7.0", "tokenizers==0.23.3"))


class Semble:
    """Uses a random-vector stub model, unless SEMBLE_MODEL_NAME is a directory containing the real model."""

    def __init__(self, cache: Path) -> None:
        self._cache, self._model = cache, cache / "semble-stand-in"
        self.command = str(_PACKAGE.get_program_path(cache, "semble"))

    @property
    def environment(self) -> dict[str, str]:
        return {"SEMBLE_MODEL_NAME": str(self._model), **os.environ}

    def ensure_installed(self, cache: Path) -> None:
        _PACKAGE.ensure_installed(cache)
        EmbeddingModel().ensure_installed(cache)
        if not self._model.exists():
            self.run("model", self._model)

    def run(self, *arguments: str | Path) -> Any:
        command = [
            _PACKAGE.get_program_path(self._cache),
            "-P",
            Path(__file__).with_name("semble_runner.py"),
            *arguments,
        ]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if result.returncode:
            raise BenchmarkError(f"semble failed:\n{result.stderr[-2000:]}")
        return json.loads(result.stdout)


class EmbeddingModel:
    def ensure_installed(self, cache: Path) -> None:
        download_model(DEFAULT_EMBEDDING_MODEL)


def get_model_cache_directory() -> str:
    return os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))


@contextmanager
def override_home(directory: Path | None = None) -> Iterator[Path]:
    """Set HOME to `directory`, or a temporary directory, keeping the model cache accessible."""
    models = get_model_cache_directory()
    with tempfile.TemporaryDirectory(prefix="bench-") as temp_directory:
        home = directory or Path(temp_directory)
        home.mkdir(exist_ok=True)
        with mock.patch.dict(os.environ, HOME=str(home), XDG_CACHE_HOME=str(home / ".cache"), HF_HOME=models):
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
            yield home
