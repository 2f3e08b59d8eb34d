"""Tools that report the repository's status, branches and credential configuration."""

import shutil
from pathlib import Path

from orchestrator.protocol.effects import Read
from orchestrator.toolkits.git.commands import mask_credentials
from orchestrator.toolkits.git.repository import Repository, is_conflicted
from orchestrator.toolkits.git.submodules import list_workspace_changes
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool

MAX_PATHS_PER_GROUP = 100


@tool(effects=[Read(".")])
async def git_status(ctx: ToolContext) -> ToolResult:
    """Show the git branch, and the files that are staged, changed, untracked or in conflict."""
    repository = Repository(ctx)
    groups: dict[str, list[str]] = {"In conflict": [], "Staged": [], "Not staged": [], "Untracked": []}
    for status, path in await list_workspace_changes(repository):
        name = repository.format_path(path)
        if status == "??":
            groups["Untracked"].append(name + ("/" if path.is_dir() else ""))
        elif is_conflicted(status):
            groups["In conflict"].append(f"{status} {name}")
        else:
            for title, letter in zip(("Staged", "Not staged"), status, strict=True):
                if letter != " ":
                    groups[title].append(f"{letter} {name}")
    lines = [await describe_head(repository)]
    if operation := repository.pending_operation:
        next_step = "run `git add` and `git rebase --continue`" if operation == "rebase" else "name them to git_commit"
        lines.append(f"A {operation} is in progress. Fix any files in conflict, then {next_step}.")
    if repository.top_level != repository.root:
        lines.append(f"Only the workspace is shown, of the repository at {repository.top_level}.")
    for title, names in groups.items():
        if names:
            lines += [f"{title} ({len(names):,}):", *(f"  {name}" for name in names[:MAX_PATHS_PER_GROUP])]
        if len(names) > MAX_PATHS_PER_GROUP:
            lines.append("  ...")
    summary = ", ".join(f"{len(names):,} {title.lower()}" for title, names in groups.items() if names)
    return ToolResult("\n".join(lines if summary else [*lines, "No changes."]), summary=summary or "no changes")


@tool(effects=[Read(".")])
async def git_branch(ctx: ToolContext, all: bool = False) -> str:
    """List git branches, latest first. With `all`, remote ones too."""
    repository = Repository(ctx)
    upstream = "%(if)%(upstream)%(then) -> %(upstream:short)%(upstream:track)%(end)"
    format_option = f"--format=%(HEAD) %(refname:short){upstream} %(objectname:short) %(subject)"
    listing = await repository.read_truncated(
        "branch", "--list", "--sort=-committerdate", format_option, *(["--all"] if all else [])
    )
    return listing.rstrip() or await describe_head(repository)


@tool(effects=[Read(".")])
async def git_credential_check(ctx: ToolContext) -> str:
    """Show how git would sign in to remotes, and who it commits as. Contacts nothing."""
    repository, environment = Repository(ctx), ctx.processes.environment
    settings = await repository.query_value("config", "-z", "--get-regexp", r"^credential\.(.*\.)?helper$")
    commands = [entry.partition("\n")[2].split() for entry in settings.split("\0")]
    # A helper defined as an inline script may contain a password.
    helpers = ["a script" if arguments[0].startswith("!") else arguments[0] for arguments in commands if arguments]
    author = await repository.query_value("var", "GIT_AUTHOR_IDENT")
    fields = {
        "Commits as": author.rsplit(" ", 2)[0] or "nobody: set user.name and user.email",
        "Credential helpers": ", ".join(helpers),
        "SSH agent": "set" if environment.get("SSH_AUTH_SOCK") else "",
        "SSH keys": ", ".join(sorted(key.stem for key in Path.home().glob(".ssh/*.pub"))),
        "gh": "installed" if shutil.which("gh") else "",
        "Token variables": ", ".join(name for name in ("GH_TOKEN", "GITHUB_TOKEN") if environment.get(name)),
        "Remotes": await format_remotes(repository),
    }
    return "\n".join(f"{name}: {value or 'none'}" for name, value in fields.items())


async def describe_head(repository: Repository) -> str:
    if not (branch := await repository.get_branch()):
        return f"Detached at {await repository.query_value('log', '-1', '--format=%h %s')}"
    format_option = (
        "--format=On %(refname:lstrip=2)%(if)%(upstream)%(then), tracking %(upstream:short) %(upstream:track)%(end)"
    )
    return (
        await repository.query_value("for-each-ref", format_option, f"refs/heads/{branch}")
        or f"On {branch}, with no commits yet"
    )


async def format_remotes(repository: Repository) -> str:
    lines = mask_credentials(await repository.read("remote", "--verbose")).replace("\t", " ").splitlines()
    distinct = (line for line in lines if not line.endswith(" (push)") or f"{line[:-6]}(fetch)" not in lines)
    return "\n".join(line.removesuffix(" (fetch)") for line in distinct)
