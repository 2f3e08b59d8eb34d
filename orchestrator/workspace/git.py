"""Run internal git commands with a timeout, no terminal and no fsmonitor hook."""

import asyncio
import hashlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.workspace import platform
from orchestrator.workspace.environment import build_helper_environment

DEFAULT_TIMEOUT_SECONDS = 60
LOCATION_VARIABLES = frozenset({"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"})
"""These make git use other files than those of the working directory's repository."""


class GitTimeoutError(OSError):
    def __init__(self, arguments: Sequence[str], timeout: float) -> None:
        subcommand = next((each for each in arguments if not each.startswith("-")), "")
        super().__init__(f"git {subcommand} timed out after {timeout:g} s")


class GitResult(NamedTuple):
    stdout: bytes
    error: str
    """Git's message, or empty if it succeeded."""
    is_truncated: bool = False


def hash_git_blob(data: bytes, example_id: str) -> str:
    """Return the object id of `data`, using the same hash algorithm as `example_id`."""
    return hashlib.new("sha1" if len(example_id) == 40 else "sha256", b"blob %d\0%b" % (len(data), data)).hexdigest()


def build_git_command(arguments: Sequence[str], config: Mapping[str, str] = {}, program: str = "git") -> list[str]:
    return [program, *(word for key, value in config.items() for word in ("-c", f"{key}={value}")), *arguments]


def run_git(
    arguments: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str] | None = None,
    *,
    config: Mapping[str, str] = {},
    stdin: bytes = b"",
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    program: str = "git",
) -> GitResult:
    """Block until git exits. The default `environment` holds no keys."""
    command = build_git_command(arguments, {"core.fsmonitor": "false", **config}, program)
    environment = build_helper_environment() if environment is None else environment
    try:
        result = subprocess.run(
            command, cwd=cwd, env=environment, input=stdin, capture_output=True, timeout=timeout, **platform.DETACHED
        )
    except subprocess.TimeoutExpired:
        raise GitTimeoutError(arguments, timeout) from None
    return GitResult(result.stdout, _decode_error(result.stderr) if result.returncode else "")


async def stream_git(
    arguments: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    *,
    config: Mapping[str, str],
    max_bytes: int,
    timeout: float,
) -> GitResult:
    """Run git cancellably, and kill it once it has written `max_bytes`."""
    process = await asyncio.create_subprocess_exec(
        *build_git_command(arguments, {"core.fsmonitor": "false", **config}),
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **platform.DETACHED,
    )
    assert process.stdout and process.stderr
    stderr = asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(timeout):
            try:
                return GitResult(await process.stdout.readexactly(max_bytes), "", is_truncated=True)
            except asyncio.IncompleteReadError as end:
                error = _decode_error(await stderr)
                return GitResult(end.partial, error if await process.wait() else "")
    except TimeoutError:
        raise GitTimeoutError(arguments, timeout) from None
    finally:
        if process.returncode is None:
            platform.signal_group(process.pid, force=True)
        await asyncio.gather(process.stdout.read(), stderr, process.wait(), return_exceptions=True)


def decode_git_output(data: bytes) -> str:
    """Decode any bytes reversibly. On Windows, `os.fsdecode` raises on bytes that are not UTF-8."""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def encode_git_input(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def _decode_error(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip() or "git failed."
