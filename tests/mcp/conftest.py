import os
import shutil
import subprocess
from pathlib import Path

import pytest

INSTALL_DIRECTORY = Path.home() / ".cache/orchestrator-tests/mcp"


@pytest.fixture
def connect(tools):
    """Return a function that configures `servers` and returns their manager while they are still connecting."""

    def connect_servers(servers, **settings):
        async def start_controller():
            tools.controller.start()

        tools.restart_controller(mcp_servers=servers, **settings)
        tools.loop.run(start_controller())
        return tools.controller.mcp

    return connect_servers


@pytest.fixture
def patient(monkeypatch):
    """Extend the start-up timeout, which servers can exceed on a loaded machine."""
    monkeypatch.setattr("orchestrator.mcp.servers.STARTUP_TIMEOUT_SECONDS", 120)


@pytest.fixture
def node_programs(monkeypatch):
    if not (INSTALL_DIRECTORY / "ready").exists():
        pytest.skip("the real MCP servers are not installed: run .ci/prepare-mcp")
    monkeypatch.setenv(
        "PATH", f"{INSTALL_DIRECTORY}/node/bin:{INSTALL_DIRECTORY}/node_modules/.bin:{os.environ['PATH']}"
    )
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(INSTALL_DIRECTORY / "compile-cache"))


@pytest.fixture
def isolated(node_programs):
    """Return an argv prefix for a loopback-only network namespace, since these servers listen on all interfaces."""
    argv_prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*argv_prefix, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    return argv_prefix
