"""Query each submodule as a separate repository, so that the filters in its config are disabled too."""

import re
from pathlib import Path

from msgspec.structs import replace

from orchestrator.toolkits.git.repository import Repository
from orchestrator.workspace.paths import Workspace

MAX_INDEX_LISTING_BYTES = 2**30

_GITLINK = re.compile(r"\x00160000 \w+ \d\t([^\x00]+)")


async def list_submodules(repository: Repository, scope: Path) -> list[Repository]:
    """List the checked-out submodules, at any depth, that are inside `scope` or contain it. Parents come first."""
    listing = await repository.read_truncated("ls-files", "--stage", "-z", max_bytes=MAX_INDEX_LISTING_BYTES)
    submodules: list[Repository] = []
    for name in dict.fromkeys(_GITLINK.findall("\0" + listing)):
        path = repository.root / name
        is_in_scope = path.is_relative_to(scope) or scope.is_relative_to(path)
        if is_in_scope and path.resolve() == path and (path / ".git").exists():
            submodule = Repository(replace(repository.ctx, workspace=Workspace(path)))
            if submodule.top_level == path:  # With an invalid `.git`, the search finds the parent repository.
                submodules += [submodule, *await list_submodules(submodule, scope)]
    return submodules


async def find_repository(repository: Repository, path: Path) -> Repository:
    """Return the innermost submodule that has `path` below its root, or else `repository`."""
    submodules = await list_submodules(repository, path)
    return next((each for each in reversed(submodules) if each.root in path.parents), repository)


async def list_workspace_changes(repository: Repository) -> list[tuple[str, Path]]:
    """Return `Repository.list_changes` for the workspace and its submodules."""
    repositories = [repository, *await list_submodules(repository, repository.root)]
    return [change for each in repositories for change in await each.list_changes(each.root, untracked="normal")]
