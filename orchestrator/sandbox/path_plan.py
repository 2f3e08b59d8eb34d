"""Decide which paths a sandbox makes writable, read-only or hidden, on any platform."""

import glob
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.errors import ToolError
from orchestrator.sandbox.options import SandboxLimits
from orchestrator.sandbox.other_checkouts import OtherCheckouts
from orchestrator.sandbox.protected_paths import ProtectedPathScanner
from orchestrator.workspace.git import GitTimeoutError, run_git
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.sensitive import HOME_CREDENTIAL_PATHS

MAX_PATH_COUNT = 2000

_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
_SYSTEM_KEYS = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private")


class PathPlan(NamedTuple):
    """Real paths of existing files and directories. Every other path is read-only."""

    roots: set[Path]
    writable: set[Path]
    read_only: set[Path]
    hidden: set[Path]

    def is_masked(self, path: Path) -> bool:
        """Return whether `path` is at or under a hidden path. A root overrides a hidden ancestor."""
        nearest = next((each for each in (path, *path.parents) if each in self.hidden or each in self.roots), None)
        return nearest is not None and nearest not in self.roots


class PathPlanner:
    def __init__(self, workspace: Workspace, limits: SandboxLimits, environment: Mapping[str, str]) -> None:
        self._root, self._limits = workspace.root, limits
        self.roots = {workspace.root, *limits.added_directories}
        self._scanners = [ProtectedPathScanner(root, limits) for root in self.roots]
        self.other_checkouts = OtherCheckouts(workspace)
        self.output_directory = workspace.resolve(workspace.state_directory / "output")
        """Holds long tool output, so it stays readable under a hidden ancestor."""
        self.output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.repositories = [Repository(root, environment) for root in self.roots]
        self.git_directories = [path for each in self.repositories for path in each.git_directories]
        self.path_directories = resolve_existing(filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep)))
        self._key_paths = [*(os.path.expanduser(f"~/{name}") for name in HOME_CREDENTIAL_PATHS), *_SYSTEM_KEYS]

    def find_external_secrets(self) -> list[Path]:
        """Return the paths to hide that a scan of the roots does not find."""
        patterns = (each for each in self._limits.unreadable if not each.startswith(f"{glob.escape(str(self._root))}/"))
        denied = [path for each in patterns if not each.endswith("/*") for path in glob.glob(each, include_hidden=True)]
        return resolve_existing([*self._key_paths, *denied, *self.other_checkouts.list_hidden_paths()])

    def build_plan(self, extra_writable: Iterable[Path], extra_hidden: Iterable[Path]) -> PathPlan:
        """`extra_writable` must include the `writable` of the limits."""
        writable = {*self.roots, *resolve_existing(extra_writable)}
        protected = [each for scanner in self._scanners for each in scanner.find_protected_paths()]
        hidden = {*resolve_existing(path for path, protection in protected if protection == "hidden"), *extra_hidden}
        read_only = {path for path, protection in protected if protection == "read-only"}
        outermost = resolve_existing(path for path in read_only if path.parent not in read_only)
        candidates = {*outermost, *self.path_directories, *self.git_directories}
        read_only = {path for path in candidates if is_within(path, writable)} - writable
        read_only -= {parent for root in self.roots for parent in root.parents}
        return PathPlan(self.roots, writable, read_only, hidden)

    def close(self) -> None:
        for scanner in self._scanners:
            scanner.close()


class Repository:
    """The git repository that contains `root`. `git_directories` is empty if there is none."""

    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        self.root, self._environment = root, dict(environment)
        output = self.run_git("rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks", "--show-toplevel")
        self.git_directories = resolve_existing(root / each for each in os.fsdecode(output).splitlines())

    def run_git(self, *argv: str, stdin: bytes = b"", **variables: str) -> bytes:
        if not (git := find_system_program("git")):
            return b""
        try:
            return run_git(argv, self.root, self._environment | variables, stdin=stdin, program=git).stdout
        except GitTimeoutError as error:
            raise ToolError(f"{error} while reading the repository") from None


def check_path_count(path_count: int) -> None:
    if path_count > MAX_PATH_COUNT:
        raise ToolError(f"the workspace has over {MAX_PATH_COUNT:,} files to hide or protect")


def find_system_program(name: str) -> str | None:
    """Find `name` in the system directories. PATH may contain directories that a sandboxed command can write."""
    return shutil.which(name, path=_SYSTEM_PATH)


def resolve_existing(paths: Iterable[str | Path]) -> list[Path]:
    """Return the real paths of the `paths` that exist. Bubblewrap would create the missing ones."""
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]


def is_within(path: Path, directories: set[Path]) -> bool:
    return any(path.parts[: len(directory.parts)] == directory.parts for directory in directories)
