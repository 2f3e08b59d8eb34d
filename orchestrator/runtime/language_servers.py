"""A checkout's language servers, which run the project's code and so need a trusted workspace."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from orchestrator.config.settings import Settings
from orchestrator.permissions.sandbox_policy import get_server_limits
from orchestrator.process.manager import Processes
from orchestrator.workspace.paths import Workspace

if TYPE_CHECKING:
    from orchestrator.lsp.pool import LanguageServerPool


class LanguageServers:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        processes: Processes,
        warn: Callable[[str], None],
        is_trusted: Callable[[], bool],
        *,
        suggests_trust: bool,
    ) -> None:
        """With `suggests_trust`, the first server that an untrusted workspace cannot use is named in a warning."""
        self._workspace, self._settings, self._processes, self._warn = workspace, settings, processes, warn
        self.is_trusted, self.suggests_trust = is_trusted, suggests_trust

    @cached_property
    def pool(self) -> "LanguageServerPool":
        """Callers must check `is_trusted` before they start a server."""
        from orchestrator.lsp.pool import LanguageServerPool

        get_limits = partial(get_server_limits, self._workspace, self._settings)
        return LanguageServerPool(self._workspace.root, self._settings, self._processes, get_limits, self._warn)

    def get_pool(self, path: str) -> "LanguageServerPool | None":
        """Return the pool if it has a server for `path` and the workspace is trusted."""
        # Creating the pool searches for servers, and `is_trusted` reads files, so each is skipped where it can be.
        if not (self._has_pool or self.suggests_trust or self.is_trusted()) or not (spec := self.pool.find_spec(path)):
            return None
        if self.is_trusted():
            return self.pool
        if self.suggests_trust:
            self.suggests_trust = False
            self._warn(f"{spec.name} can check edits here once you trust this workspace, with /trust or --trust.")
        return None

    async def close(self) -> None:
        if self._has_pool:
            await self.pool.close()

    @property
    def _has_pool(self) -> bool:
        return "pool" in vars(self)
