"""Published source archives used as test corpora. They are extracted, never built."""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import httpx2

from benchmarks.bench import BenchmarkError


@dataclass(frozen=True)
class Corpus:
    registry: str
    name: str
    version: str

    def get_directory(self, cache: Path) -> Path:
        return cache / "corpora" / f"{self.name.replace('/', '-').lstrip('@')}-{self.version}"

    def ensure_installed(self, cache: Path) -> None:
        directory = self.get_directory(cache)
        if directory.exists():
            return
        print(f"Unpacking {self.name} {self.version} into {cache}", file=sys.stderr)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as temp_directory:
            archive = (
                self._download_from_npm(Path(temp_directory)) if self.registry == "npm" else self._download_from_pypi()
            )
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                tar.extractall(Path(temp_directory, "out"), filter="data")
            next(Path(temp_directory, "out").iterdir()).rename(directory)

    def _download_from_pypi(self) -> bytes:
        """Download the sdist directly, because pip would run its setup script."""
        page = httpx2.get(f"{_get_index_url()}/{self.name}/", follow_redirects=True, timeout=120)
        link = re.search(rf'href="([^"#]*-{re.escape(self.version)}\.tar\.gz)', page.text)
        if not link:
            raise BenchmarkError(f"there is no source distribution of {self.name} {self.version}")
        return httpx2.get(urljoin(str(page.url), link[1]), follow_redirects=True, timeout=600).content

    def _download_from_npm(self, temp_directory: Path) -> bytes:
        command = ["npm", "pack", "--ignore-scripts", f"{self.name}@{self.version}"]
        result = subprocess.run(command, cwd=temp_directory, capture_output=True, text=True, check=False)
        if result.returncode:
            raise BenchmarkError(f"npm could not fetch {self.name}:\n{result.stderr}")
        return next(temp_directory.glob("*.tgz")).read_bytes()


def _get_index_url() -> str:
    """Return pip's configured index URL, parsed from its help output."""
    command = ["uv", "tool", "run", "pip", "download", "--help"]
    text = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"COLUMNS": "500"}
    ).stdout
    return re.findall(r"--index-url .*?(https?://[^\s)]+)", text, re.DOTALL)[0].rstrip("/")


DJANGO = Corpus("pypi", "django", "3.0")
