"""Fixtures for a real model, a llama.cpp server and a published project's source."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

from tests.real_model import server


@pytest.fixture(scope="session")
def model_file():
    if not server.MODEL.is_file():
        pytest.skip("the test model is absent: run .ci/prepare-model")
    if not importlib.util.find_spec("xllamacpp"):
        pytest.skip("xllamacpp is absent: run uv sync")
    return server.MODEL


@pytest.fixture(scope="session")
def model_url(model_file, tmp_path_factory):
    """The base URL of llama.cpp's server, running the test model."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/v1"
    log = tmp_path_factory.mktemp("model") / "server.log"
    command = [sys.executable, server.__file__, str(port)]
    environment = os.environ | server.SINGLE_THREAD_ENVIRONMENT
    with log.open("wb") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"the model server did not start:\n{log.read_text(errors='replace')}")
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


@pytest.fixture
def unpack_project(tmp_path):
    def unpack_project(name, version):
        """Return a fresh copy of a published project's source."""
        archive = server.MODEL.with_name(f"{name}-{version}.tar.gz")
        if not archive.exists():
            download_archive(archive, name, version)
        subprocess.run(["tar", "-xzf", archive, "--no-same-owner", "-C", tmp_path], check=True)
        return tmp_path / f"{name}-{version}"

    return unpack_project


def download_archive(archive, name, version):
    uv = os.environ.get("UV") or shutil.which("uv")
    if not uv:
        pytest.skip(f"downloading {archive.name} needs uv")
    archive.parent.mkdir(parents=True, exist_ok=True)
    # uv has no download command, and its environments have no pip.
    command = [uv, "tool", "run", "pip", "download", "--no-deps", "--no-binary", name, f"{name}=={version}"]
    with tempfile.TemporaryDirectory(dir=archive.parent) as temporary_directory:
        subprocess.run(command, cwd=temporary_directory, stdin=subprocess.DEVNULL, check=True)
        Path(temporary_directory, archive.name).replace(archive)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_ready(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False
