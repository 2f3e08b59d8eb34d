"""Create a task's repository, read its diff and judge it.

After the agent has run, only sandboxed commands access the workspace: it may contain symlinks and git hooks.
"""

import shutil
import tempfile
from pathlib import Path

from benchmarks.bench import BenchmarkError
from benchmarks.tasks.sandbox import MOUNT_POINT, CommandResult, Sandbox
from benchmarks.tasks.task import Task

COMMAND_TIMEOUT_SECONDS = 60
_DIFF_EXCLUDES = "':!*.pyc' ':!.coverage' ':!.aider*'"


def create_repository(task: Task, sandbox: Sandbox, cache: Path) -> str:
    """Create the home directory and the workspace, and return the hash of the commit that the agent starts from."""
    sandbox.home.mkdir(parents=True)
    (sandbox.home / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.invalid\n")
    sandbox.workspace.mkdir()
    if task.corpus:
        shutil.copytree(task.corpus.get_directory(cache), sandbox.workspace, dirs_exist_ok=True)
    if task.plant:
        name, old, new = task.plant
        path = _resolve_path(sandbox.workspace, name)
        if not path.is_file() or old.encode() not in path.read_bytes():
            raise BenchmarkError(f"{task.name}: the text that `plant` replaces is not in {name}")
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
    _write_files(sandbox.workspace, task.files)
    script = f"git init -qb main; git add .; git commit -qm Start --allow-empty\n{task.setup}\ngit rev-parse HEAD"
    result = sandbox.run_command(["sh", "-ec", script], COMMAND_TIMEOUT_SECONDS)
    if result.exit_code != 0:
        raise BenchmarkError(f"{task.name}: could not create the repository:\n{result.stderr}")
    return result.stdout.split()[-1]


def read_diff(sandbox: Sandbox, base_commit: str) -> str:
    """Return all changes since `base_commit`, including new files. A separate index leaves the judge's unchanged."""
    script = f"git read-tree {base_commit}; git add -A; git diff --cached {base_commit} -- {_DIFF_EXCLUDES}"
    variables = {"GIT_INDEX_FILE": str(MOUNT_POINT / "diff-index")}
    return sandbox.run_command(["sh", "-ec", script], COMMAND_TIMEOUT_SECONDS, variables).stdout


def run_judge(task: Task, sandbox: Sandbox, cache: Path) -> CommandResult:
    overlay = Path(tempfile.mkdtemp(dir=sandbox.scratch_directory))
    _write_files(overlay, task.judge.files)
    if task.corpus:
        corpus_directory = task.corpus.get_directory(cache)
        for path in corpus_directory.rglob("*"):
            name = path.relative_to(corpus_directory).as_posix()
            if path.is_file() and any(word in name for word in task.judge.restore):
                (overlay / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, overlay / name)
    # An edit may preserve a file's size and mtime in seconds, so stale bytecode could be considered valid.
    script = 'cp -RT --remove-destination "$1" . && git clean -qfdx -- "*.pyc" && exec sh -c "$2"'
    command = ["sh", "-c", script, "sh", str(MOUNT_POINT / overlay.name), task.judge.command]
    return sandbox.run_command(command, COMMAND_TIMEOUT_SECONDS)


def _write_files(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = _resolve_path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def _resolve_path(directory: Path, name: str) -> Path:
    path = (directory / name).resolve()
    if not path.is_relative_to(directory.resolve()):
        raise BenchmarkError(f"the task's path {name!r} is outside its repository")
    return path
