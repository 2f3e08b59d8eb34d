"""Build the bubblewrap mount arguments that define the sandbox's file system."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator.sandbox.options import PRIVATE_TEMP, SandboxLimits
from orchestrator.sandbox.path_plan import (
    PathPlan,
    PathPlanner,
    Repository,
    check_path_count,
    is_within,
    resolve_existing,
)
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.sensitive import is_auto_executed, is_secret

_SOCKET_DIRECTORIES = ("/run", "/var/run", "/var/tmp")  # A read-only mount does not block sockets.
_INSTALLATION_PATHS = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])  # A team's nodes run in this Python.
_REQUIRED_PATHS = ("/etc/resolv.conf", "/run/current-system", *_INSTALLATION_PATHS)


class MountPlanner:
    def __init__(
        self, workspace: Workspace, limits: SandboxLimits, environment: Mapping[str, str], temp_directory: Path
    ) -> None:
        self._paths = paths = PathPlanner(workspace, limits, environment)
        self._temp = temp_directory / "tmp"
        self._temp.mkdir(exist_ok=True)
        self._indexes = {each.root: _GitIndexOverlay(each, temp_directory) for each in paths.repositories}
        self._tmpfs_paths = resolve_existing([*_SOCKET_DIRECTORIES, environment.get("XDG_RUNTIME_DIR") or "/run"])
        self._overmounted = {PRIVATE_TEMP, *self._tmpfs_paths}
        toolchains = [each.parent if (each.parent / "pyvenv.cfg").exists() else each for each in paths.path_directories]
        required = [*resolve_existing([Path.home(), *_REQUIRED_PATHS]), *toolchains, *paths.git_directories]
        self._preserved_paths = self._filter_overmounted([*required, *paths.other_checkouts.origins])

    def build_arguments(self, extra_writable: Sequence[Path] = (), extra_readable: Iterable[Path] = ()) -> list[str]:
        preserved = [*self._preserved_paths, *self._filter_overmounted(resolve_existing(extra_readable))]
        plan = self._paths.build_plan(extra_writable, self._find_external_hidden_paths([*preserved, *extra_writable]))
        binds = dict.fromkeys((path for path in preserved if not is_within(path, plan.writable)), "--ro-bind")
        binds |= {path: "--bind" for path in _find_pinned_directories(plan) if not is_within(path, plan.read_only)}
        binds |= dict.fromkeys(plan.read_only, "--ro-bind")
        mounts = {path: ["--tmpfs"] for path in self._tmpfs_paths} | {PRIVATE_TEMP: ["--bind", str(self._temp)]}
        mounts |= {path: [option, str(path)] for path, option in binds.items() if not plan.is_masked(path)}
        for path in plan.hidden:
            if not plan.is_masked(path.parent):
                mounts[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
        mounts |= {path: ["--bind", str(path)] for path in plan.writable}
        mounts[self._paths.output_directory] = ["--ro-bind", str(self._paths.output_directory)]
        for root, index in self._indexes.items():
            mounts |= index.build_mounts(sorted(path for path in plan.hidden if root in path.parents))
        check_path_count(len(mounts))
        argv = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]
        hidden_directories = (path for path in plan.hidden if mounts.get(path) == ["--tmpfs"])
        return argv + [word for path in hidden_directories for word in ("--remount-ro", str(path))]

    def close(self) -> None:
        self._paths.close()

    def _filter_overmounted(self, paths: Iterable[Path]) -> list[Path]:
        """Return the `paths` that need a mount of their own to stay visible under a tmpfs mount."""
        return [path for path in paths if path not in self._overmounted and is_within(path, self._overmounted)]

    def _find_external_hidden_paths(self, mounted: list[Path]) -> list[Path]:
        visible = {*self._paths.roots, *mounted}
        found = [*self._paths.find_external_secrets(), *resolve_existing(_list_unix_sockets())]
        return [path for path in found if is_within(path, visible) or not is_within(path, self._overmounted)]


class _GitIndexOverlay:
    """A copy of the git index that marks hidden tracked files assume-unchanged, so they do not appear modified."""

    def __init__(self, repository: Repository, temp_directory: Path) -> None:
        self._git_directories, self._run_git = repository.git_directories, repository.run_git
        self._temp_directory = temp_directory
        self._cache_key: object = None
        self._mount: dict[Path, list[str]] = {}

    def build_mounts(self, hidden: list[Path]) -> dict[Path, list[str]]:
        if not (hidden and self._git_directories and (index := self._git_directories[0] / "index").exists()):
            return {}
        if (state := (hidden, index.stat().st_ino, index.stat().st_ctime_ns)) != self._cache_key:
            self._cache_key, self._mount = state, {}
            if tracked := self._run_git("--literal-pathspecs", "ls-files", "-z", "--", *map(str, hidden)):
                copy = shutil.copy2(index, os.path.join(tempfile.mkdtemp(dir=self._temp_directory), "index"))
                argv = "-c", f"core.hooksPath={os.devnull}", "update-index", "--assume-unchanged", "-z", "--stdin"
                self._run_git(*argv, stdin=tracked, GIT_INDEX_FILE=copy)
                self._mount = {index: ["--ro-bind", copy]}
        return self._mount


def _find_pinned_directories(plan: PathPlan) -> set[Path]:
    """Return the ancestors of paths protected by location. As mount points, they cannot be renamed."""
    protected = plan.hidden | plan.read_only
    path_dependent = (
        path for path in protected if not (is_secret(Path(path.name)) or is_auto_executed(Path(path.name)))
    )
    return {each for path in path_dependent for each in path.parents if not plan.roots.isdisjoint(each.parents)}


def _list_unix_sockets() -> set[str]:
    rows = (line.split(None, 7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    paths = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    return {path for path in paths if not path.startswith("/run/") and os.path.exists(path)}
