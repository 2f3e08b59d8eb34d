"""Tools that read commits and diffs, excluding secret and denied files."""

import re
from datetime import datetime
from pathlib import Path
from typing import Literal

from orchestrator.protocol.effects import Effect, Read
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count
from orchestrator.toolkits.git.repository import Repository, to_pathspec
from orchestrator.toolkits.git.submodules import find_repository, list_submodules
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.text import get_encoding_note

MAX_COMMIT_COUNT = 1000
MAX_RESTRICTED_FILE_COUNT = 1000
NO_CHANGES = "No changes."
STAT_OPTIONS = ("--stat=120", "--stat-graph-width=10", "--stat-count=100")
SHOW_DIFF_COMMAND = ("show", "--format=", "--diff-merges=first-parent")

_SAFE_DIFF_OPTIONS = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short", "--no-color")
_ONELINE_FORMAT = "%h %as %an:%d %s"
_FULL_FORMAT_OPTIONS = ("--format=medium", "--date=iso", "--decorate=short", "--no-color")
_FILE_AT_REVISION = re.compile(r"(:[0-3]|(?:[^:{]|\{[^}]*\})*):(?!/)(.*)", re.DOTALL)


def _get_read_effects(path: str | None) -> list[Effect]:
    return [Read(path or ".")]


@tool(effects=_get_read_effects)
async def git_log(ctx: ToolContext, count: int = 10, oneline: bool = True, path: str | None = None) -> ToolResult:
    """List the latest git commits, or those that changed a path."""
    repository = Repository(ctx)
    scope = repository.locate_path(path)
    if path:
        repository = await find_repository(repository, scope)
    if not await repository.resolve_ref("HEAD"):
        return ToolResult("There are no commits yet.", summary="no commits")
    format_options = (f"--format={_ONELINE_FORMAT}",) if oneline else _FULL_FORMAT_OPTIONS
    paths = [to_pathspec(scope)] if path else []
    log = (
        await repository.read_truncated("log", _build_max_count_option(count), *format_options, "--", *paths)
    ).rstrip()
    commits = re.findall(r"^(?:commit )?[0-9a-f]{4,}\b", log, re.MULTILINE)
    return ToolResult(log or "No commit changed it.", summary=format_count(len(commits), "commit"))


@tool(effects=[Read(".")])
async def git_show(ctx: ToolContext, ref: str) -> str:
    """Show a git commit with its diff, or a file as it was, given as COMMIT:PATH."""
    repository = Repository(ctx)
    if not ref.startswith(":/") and (parts := _FILE_AT_REVISION.fullmatch(ref)):
        return await _read_file_at_revision(repository, parts[1], parts[2])
    commit = await repository.resolve_commit(ref)
    heading = await repository.read_truncated(
        "show", "--no-patch", *_FULL_FORMAT_OPTIONS, await repository.resolve_ref(ref), "--"
    )
    return f"{heading}\n{await read_diff(repository, *SHOW_DIFF_COMMAND, commit)}"


@tool(effects=_get_read_effects)
async def git_diff(ctx: ToolContext, staged: bool = False, path: str | None = None) -> ToolResult:
    """Show uncommitted changes to files that git tracks: those not yet staged, or the staged ones."""
    repository, command = Repository(ctx), ("diff", *(["--cached"] if staged else []))
    scope = repository.locate_path(path)
    patches = [await read_diff(repository, *command, path=path)]
    for submodule in await list_submodules(repository, scope):
        inner_path = str(scope) if scope.is_relative_to(submodule.root) else None
        prefix = f"{repository.format_path(submodule.root)}/"
        patches.append(await read_diff(submodule, *command, path=inner_path, prefix=prefix))
    return _build_diff_result("\n".join(patch for patch in patches if patch != NO_CHANGES) or NO_CHANGES)


@tool(effects=_get_read_effects)
async def git_diff_between(
    ctx: ToolContext, ref_a: str, ref_b: str, stat_only: bool = False, path: str | None = None
) -> str:
    """Compare two git branches, tags or commits."""
    repository = Repository(ctx)
    commits = [await repository.resolve_commit(ref) for ref in (ref_a, ref_b)]
    return await read_diff(repository, "diff", *commits, path=path, stat_only=stat_only)


@tool(effects=_get_read_effects)
async def git_blame(ctx: ToolContext, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
    """Show which git commit last changed each line of a file."""
    repository = Repository(ctx)
    file = _require_readable(repository, ctx.workspace.resolve(path))
    repository = await find_repository(repository, file)
    first = 1 if start_line is None else start_line
    if first < 1 or (end_line is not None and end_line < first):
        raise ToolError(f"Expected 1 <= start_line <= end_line, got {start_line=}, {end_line=}.")
    await repository.resolve_commit("HEAD")
    lines = [f"-L{first},{end_line or ''}"] if start_line or end_line else []
    flags = ("--porcelain", "--no-textconv", "--no-ignore-revs-file")
    blame = await repository.read("blame", *flags, *lines, "--", str(file))
    return _require_text(_format_blame(blame), path)


@tool(effects=[Read(".")])
async def git_search(
    ctx: ToolContext, query: str, mode: Literal["message", "code"] = "message", count: int = 15
) -> str:
    """Find git commits whose message has this text, or whose changes added or removed it."""
    repository = Repository(ctx)
    if not query:
        raise ToolError("The query is empty.")
    if not await repository.resolve_ref("HEAD"):
        return "There are no commits yet."
    if mode == "code":
        output = await _search_code(repository, query, count)
    else:
        matching = ("--fixed-strings", "--regexp-ignore-case", f"--grep={query}")
        output = await repository.read_truncated(
            "log", _build_max_count_option(count), f"--format={_ONELINE_FORMAT}", *matching, "--"
        )
    return output.rstrip() or "No commit matches."


async def read_diff(
    repository: Repository, *command: str, path: str | None = None, stat_only: bool = False, prefix: str = ""
) -> str:
    """Return the output of the diff `command` for `path` or the workspace. Restricted files are only listed by name."""
    scope = repository.locate_path(path)
    command += _SAFE_DIFF_OPTIONS
    relative = "--relative" if repository.ctx.workspace.contains_path(scope) else "--no-relative"
    if stat_only:
        return (
            await repository.read(*command, relative, *STAT_OPTIONS, "--", to_pathspec(scope))
        ).rstrip() or NO_CHANGES
    list_command = (*command, "--no-relative", "--no-renames", "-z")
    names = await repository.read(*list_command, "--name-only", "--", to_pathspec(scope))
    restricted = [
        file for name in names.split("\0") if name and repository.is_restricted(file := repository.top_level / name)
    ]
    format_options = (relative, "--patch", f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    patch = await repository.read_truncated(
        *command, *format_options, "--", to_pathspec(scope), *_build_exclude_pathspecs(restricted)
    )
    # --name-only also lists files whose mtime alone changed, because a query must not refresh the index.
    if restricted and await repository.read(*list_command, "--numstat", "--", *map(to_pathspec, restricted)):
        patch += f"[Not shown, being secret or denied: {repository.format_paths(restricted, prefix)}]"
    return patch.strip("\n") + get_encoding_note(patch) or NO_CHANGES


def _build_diff_result(patch: str) -> ToolResult:
    files = re.split(r"^diff --(?:git|cc) ", patch, flags=re.MULTILINE)[1:]
    hunks = "".join(file.partition("\n@@")[2] for file in files)
    added, removed = (hunks.count("\n" + sign) for sign in "+-")
    size = f"{format_count(len(files), 'file')}, +{added} -{removed}"
    return ToolResult(patch, summary=size if files else "no changes" if patch == NO_CHANGES else "not shown")


async def _read_file_at_revision(repository: Repository, ref: str, path: str) -> str:
    file = _require_readable(repository, repository.locate_path(path))
    source = ref if re.fullmatch("(:[0-3])?", ref) else await repository.resolve_commit(ref)
    if not (object_id := await repository.resolve_ref(f"{source}:./{Path(repository.format_path(file)).as_posix()}")):
        raise ToolError(f"{path} is not in {ref or 'the index'}. Paths are relative to the workspace.")
    return _require_text(await repository.read_truncated("cat-file", "-p", object_id), path)


async def _search_code(repository: Repository, query: str, count: int) -> str:
    """Run `git log -S`, omitting matches in restricted files, which could otherwise confirm a guessed secret."""
    command = (
        "log",
        _build_max_count_option(count),
        f"--format=%x00{_ONELINE_FORMAT}",
        f"-S{query}",
        *_SAFE_DIFF_OPTIONS,
    )
    list_options = ("-z", "--name-only", "--no-relative", "--no-renames", "--", to_pathspec(repository.root))
    restricted: list[Path] = []
    while True:
        output = await repository.read(*command, *list_options, *_build_exclude_pathspecs(restricted))
        entries = [entry.strip("\0").partition("\0\n") for entry in output.split("\0\0") if entry]
        commits = {line: [repository.top_level / name for name in names.split("\0")] for line, _, names in entries}
        if not (
            newly_restricted := {file for files in commits.values() for file in files if repository.is_restricted(file)}
        ):
            return "\n".join(f"{line}\n  {repository.format_paths(files)}" for line, files in commits.items())
        restricted += newly_restricted


def _format_blame(porcelain: str) -> str:
    """Format porcelain blame output with one heading per group of consecutive lines from the same commit."""
    details: dict[str, dict[str, str]] = {}
    output, commit, previous, line_number = [], "", "", ""
    for line in porcelain.split("\n"):
        key, _, value = line.partition(" ")
        if line.startswith("\t"):
            if commit != previous:
                commit_info = details[commit]
                heading = (
                    f"{commit[:8]} {_format_author_date(commit_info)} {commit_info['author']}: {commit_info['summary']}"
                )
                output.append(heading if commit.strip("0") else "Not committed yet")
            output.append(f"{line_number:>5}{line}")
            previous = commit
        elif len(key) >= 40:
            commit, line_number = key, value.split()[1]
        elif key:
            details.setdefault(commit, {})[key] = value
    return "\n".join(output)


def _format_author_date(commit_info: dict[str, str]) -> str:
    zone = datetime.strptime(commit_info["author-tz"], "%z").tzinfo
    return datetime.fromtimestamp(int(commit_info["author-time"]), zone).date().isoformat()


def _require_readable(repository: Repository, file: Path) -> Path:
    if not repository.ctx.workspace.contains_path(file):
        raise ToolError(f"{file} is outside the workspace.")
    if repository.is_restricted(file):
        raise ToolError(f"{repository.format_path(file)} is secret or denied, so the git tools do not show it.")
    return file


def _require_text(content: str, path: str) -> str:
    if "\0" in content:
        raise ToolError(f"{path} is a binary file.")
    return content + get_encoding_note(content)


def _build_exclude_pathspecs(files: list[Path]) -> list[str]:
    if len(files) > MAX_RESTRICTED_FILE_COUNT:
        raise ToolError(f"Over {MAX_RESTRICTED_FILE_COUNT:,} of the files are secret or denied. Pass a narrower path.")
    return [to_pathspec(file, "exclude,literal") for file in files]


def _build_max_count_option(count: int) -> str:
    if not 1 <= count <= MAX_COMMIT_COUNT:
        raise ToolError(f"count must be from 1 to {MAX_COMMIT_COUNT:,}, got {count}.")
    return f"--max-count={count}"
