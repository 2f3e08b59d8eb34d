"""Run programs under macOS's Seatbelt, with write access only to the workspace and no network access."""

import os
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator.sandbox.environment import build_overrides
from orchestrator.sandbox.options import DEFAULT_LIMITS, SandboxLimits
from orchestrator.sandbox.path_plan import PathPlanner, resolve_existing
from orchestrator.sandbox.seatbelt_profile import build_seatbelt_argv
from orchestrator.workspace.paths import Workspace

_CREDENTIAL_PATHS = (
    "/Library/Keychains",
    "~/Library/Keychains",
    "~/Library/Cookies",
    "~/Library/Safari",
    "~/Library/Thunderbird",
    *(f"~/Library/Application Support/{name}" for name in ("Chromium", "Firefox", "Google/Chrome", "glab-cli", "sops")),
)


class Sandbox:
    """One agent's sandbox, with the interface of `bubblewrap.Sandbox`. The caller spawns each result in `cwd`."""

    isolated_holder = None
    """There is no network namespace to forward ports from."""

    def __init__(self, workspace: Workspace, environment: Mapping[str, str]) -> None:
        self._workspace, self._environment = workspace, environment
        # Under the default TMPDIR, a Unix socket's path can exceed the limit of 104 bytes.
        self._temp = tempfile.TemporaryDirectory(prefix="orchestrator-", dir="/tmp", ignore_cleanup_errors=True)
        self.temp_directory = Path(self._temp.name).resolve()
        self._planners: dict[SandboxLimits, PathPlanner] = {}
        self._lock = threading.Lock()

    def wrap_command(self, argv: Sequence[str], cwd: Path, limits: SandboxLimits = DEFAULT_LIMITS) -> list[str]:
        return self.wrap_child(argv, cwd, limits)

    def wrap_child(
        self,
        argv: Sequence[str],
        cwd: Path,
        limits: SandboxLimits = DEFAULT_LIMITS,
        *,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
    ) -> list[str]:
        """`readable` needs no rule, since no temporary directory is hidden."""
        limits, writable = limits.without_writable(), [*limits.writable, *writable]
        with self._lock:
            if limits not in self._planners:
                self._planners[limits] = PathPlanner(self._workspace, limits, self._environment)
            planner = self._planners[limits]
            credentials = resolve_existing(map(os.path.expanduser, _CREDENTIAL_PATHS))
            plan = planner.build_plan(writable, [*planner.find_external_secrets(), *credentials])
        overrides = build_overrides(self._environment, self.temp_directory)
        return [
            "/usr/bin/env",
            *(word for name, value in overrides.items() if value is None for word in ("-u", name)),
            *(f"{name}={value}" for name, value in overrides.items() if value is not None),
            *build_seatbelt_argv(plan, self.temp_directory, planner.output_directory, network=limits.network),
            *argv,
        ]

    def close(self) -> None:
        for planner in self._planners.values():
            planner.close()
        self._temp.cleanup()
