"""Installation of the peer agents at pinned versions."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import BenchmarkError


@dataclass(frozen=True)
class NpmPeer:
    command: str
    package: str
    version: str

    def get_directory(self, cache: Path) -> Path:
        return cache / f"{self.command}-{self.version}"

    def get_executable(self, cache: Path) -> Path:
        return self.get_directory(cache) / "node_modules/.bin" / self.command

    def ensure_installed(self, cache: Path) -> None:
        if self.get_directory(cache).exists():
            return
        if not shutil.which("npm"):
            raise BenchmarkError(f"installing {self.command} needs npm and Node.js 20.6 or newer")
        release = f"{self.package}@{self.version}"
        print(f"Installing {release} into {cache}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        # Rename last, so that an interrupted install is not mistaken for a complete one.
        with tempfile.TemporaryDirectory(dir=cache) as temp_directory:
            prefix = Path(temp_directory, self.command)
            command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", str(prefix), release]
            result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
            if result.returncode:
                raise BenchmarkError(f"npm could not install {release}:\n{result.stderr}")
            prefix.rename(self.get_directory(cache))


PI = NpmPeer("pi", "@mariozechner/pi-coding-agent", "0.73.1")
CODEX = NpmPeer("codex", "@openai/codex", "0.177.4")


@dataclass(frozen=True)
class PythonPeer:
    name: str
    requirements: tuple[str, ...]

    def get_program_path(self, cache: Path, name: str = "python") -> Path:
        return cache / self.name / "bin" / name

    def ensure_installed(self, cache: Path) -> None:
        marker_file = cache / self.name / "installed"
        if marker_file.exists():
            return
        print(f"Installing {' '.join(self.requirements)} into {cache}", file=sys.stderr)
        install = ["uv", "pip", "install", "--compile-bytecode", "--python", str(self.get_program_path(cache))]
        for command in (
            ["uv", "venv", "--clear", "--python", sys.executable, str(marker_file.parent)],
            [*install, *self.requirements],
        ):
            result = subprocess.run(command, cwd=cache, capture_output=True, text=True, check=False)
            if result.returncode:
                raise BenchmarkError(f"uv could not install {self.name}:\n{result.stderr}")
        marker_file.touch()


AIDER = PythonPeer("aider-0.86.2", ("aider-chat==0.86.2",))
