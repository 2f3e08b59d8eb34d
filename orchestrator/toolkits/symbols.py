"""Tools that read, replace, find and rename a definition by its name."""

import asyncio
from collections.abc import Callable
from functools import partial

from orchestrator.editing.indentation import get_indent, set_indent
from orchestrator.navigation.references import Reference, SymbolSearch, Usage, format_symbols
from orchestrator.navigation.rename import FileRename, Rename, plan_rename
from orchestrator.navigation.resolution import RenameRefusedError, resolve_usage
from orchestrator.navigation.source_files import Symbol
from orchestrator.protocol.effects import Effect, Read, Write
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count, truncate_middle
from orchestrator.toolkits.bounded_list import BoundedList
from orchestrator.toolkits.file_editor import FileEditor
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.text import escape_filename, resolve_existing_path, split_lines, to_display_text
from orchestrator.workspace.threads import run_in_thread

MAX_LINE_CHARS = 200
MAX_LISTED_MENTIONS = 10
SERVER_TIMEOUT_SECONDS = 2
RENAME_TIMEOUT_SECONDS = 15
"""Applies to a running server, if without its answer a rename has to go by the name alone."""


class _PlannedWrite(Write, frozen=True, kw_only=True):
    """Carries the change that was previewed, so that the tool writes exactly what was approved."""

    create_editor: Callable[[], FileEditor]


class _PlannedRename(Read, frozen=True):
    search: SymbolSearch
    rename: Rename


def _plan_write(path: str, create_editor: Callable[[], FileEditor]) -> _PlannedWrite:
    return _PlannedWrite(path, lambda: create_editor().format_diff(), create_editor=create_editor)


def _create_editors(ctx: ToolContext) -> list[FileEditor]:
    return [each.create_editor() for each in ctx.effects if isinstance(each, _PlannedWrite)]


def _find_symbols(
    ctx: ToolContext, name: str, path: str | None, *, includes_uses: bool = False
) -> tuple[SymbolSearch, list[Symbol]]:
    target = resolve_existing_path(ctx.workspace, path or ".")
    if not target.is_relative_to(ctx.workspace.root):
        raise ToolError(f"path must be inside the workspace, got {path}.")
    within = "/".join(target.relative_to(ctx.workspace.root).parts)
    search = SymbolSearch(ctx.workspace.root, name, ctx.is_read_denied, "" if includes_uses else within)
    return search, search.find_symbols(within)


async def _find_usage(
    ctx: ToolContext, name: str, path: str | None, new_name: str = ""
) -> tuple[SymbolSearch, Symbol, Usage]:
    """Use syntax alone if there is no language server, or it fails or is slow."""
    search, (symbol, *_) = await run_in_thread(partial(_find_symbols, ctx, name, path, includes_uses=True))
    pool = ctx.get_language_servers(symbol.definition.path) if ctx.get_language_servers else None
    spec = pool and pool.find_spec(symbol.definition.path)
    start_task = pool and spec and pool.start_server(spec)
    usage = await run_in_thread(partial(search.find_usage, symbol))
    if pool and spec and start_task:
        try:
            async with asyncio.timeout(SERVER_TIMEOUT_SECONDS) as timeout:
                await asyncio.wait([start_task])
                if new_name and usage.uncertain:  # Before `use_client`, which waits for a running edit check.
                    timeout.reschedule(asyncio.get_running_loop().time() + RENAME_TIMEOUT_SECONDS)
                async with pool.use_client(spec) as client:
                    usage = await resolve_usage(client, search, symbol, usage, new_name)
        except RenameRefusedError:
            raise
        except (ToolError, TimeoutError):
            pass
    return search, symbol, usage


@tool(effects=lambda path: [Read(path or ".")])
def read_symbol(ctx: ToolContext, name: str, path: str | None = None) -> ToolResult:
    """Read the source of one function, class or constant.

    Args:
        name: Like total or Cart.total
    """
    symbols = _find_symbols(ctx, name, path)[1]
    blocks = (
        f"{each.location}\n"
        + "".join(
            f"{n}\t{line}" for n, line in enumerate(split_lines(each.definition.source), each.definition.start_line)
        )
        for each in symbols
    )
    return ToolResult(to_display_text("\n".join(blocks)).replace("\r\n", "\n").rstrip(), summary=symbols[0].location)


@tool(effects=lambda: [Read(".")])
async def find_references(ctx: ToolContext, name: str, path: str | None = None) -> ToolResult:
    """List the code that uses a function, class or constant. Strings and comments are left out.

    Args:
        path: The file that defines it
    """
    usage = (await _find_usage(ctx, name, path))[2]
    rows = dict.fromkeys(map(_format_reference, usage.certain))
    uncertain_rows = [row for row in dict.fromkeys(map(_format_reference, usage.uncertain)) if row not in rows]
    heading = ["Matched by name only, so these may refer to something else:"] if uncertain_rows else []
    listing = BoundedList(ctx.output_limit)
    for row in (*rows, *heading, *uncertain_rows):
        if not listing.add_row(row):
            break
    summary = format_count(len(rows) + len(uncertain_rows), "line")
    return ToolResult(listing.format_text("No references.", f"There are {summary}."), summary=summary)


def _format_reference(reference: Reference) -> str:
    row = reference.node.start_point.row
    text = to_display_text(reference.file.lines[row].strip()[:MAX_LINE_CHARS])
    return f"{escape_filename(reference.file.path)}:{row + 1}:{text}"


async def _get_replace_effects(ctx: ToolContext, name: str, new_source: str, path: str | None) -> list[Effect]:
    search, symbols = await run_in_thread(partial(_find_symbols, ctx, name, path))
    if len(symbols) > 1:
        raise ToolError(f"{name} has several definitions. Use replace_in_file on one:\n{format_symbols(symbols)}")
    if search.shares_line(symbols[0]):
        raise ToolError(f"{name} shares a line with other code at {symbols[0].location}. Use replace_in_file.")
    definition = symbols[0].definition
    source = set_indent(new_source, get_indent(definition.source)).strip("\r\n")

    def create_editor() -> FileEditor:
        return FileEditor(ctx, definition.path).replace_lines(definition.start_line, definition.source, source)

    return [Read(definition.path), _plan_write(definition.path, create_editor)]


@tool(effects=_get_replace_effects)
def replace_symbol(ctx: ToolContext, name: str, new_source: str, path: str | None = None) -> ToolResult:
    """Replace the whole source of one function, class or constant, including its decorators."""
    return _create_editors(ctx)[0].save_file()


async def _get_rename_effects(ctx: ToolContext, name: str, new_name: str, path: str | None) -> list[Effect]:
    def create_editor(path: str, change: FileRename) -> FileEditor:
        return FileEditor(ctx, path).exchange_text(change.old_text, change.new_text)

    search, symbol, usage = await _find_usage(ctx, name, path, new_name)
    rename = await run_in_thread(partial(plan_rename, search, symbol, usage, new_name))
    writes = (_plan_write(file, partial(create_editor, file, each)) for file, each in rename.files.items())
    return [_PlannedRename(".", search, rename), *writes]


@tool(effects=_get_rename_effects)
def rename_symbol(ctx: ToolContext, name: str, new_name: str, path: str | None = None) -> ToolResult:
    """Rename a function, class or constant, and all code that uses it.

    Args:
        path: The file that defines it
    """
    plan = next(each for each in ctx.effects if isinstance(each, _PlannedRename))
    if not plan.search.is_current():
        raise ToolError("The files changed after the call was approved, so nothing was written. Call it again.")
    rename, editors = plan.rename, _create_editors(ctx)
    results: list[ToolResult] = []
    try:
        for editor in editors:
            results.append(editor.save_file())
    except BaseException:
        for editor in editors[: len(results)]:
            editor.restore_file()
        raise
    count = format_count(sum(each.occurrence_count for each in rename.files.values()), "occurrence")
    summary = f"{count} in {format_count(len(editors), 'file')}"
    text = f"Renamed {name} to {new_name}: {summary} ({truncate_middle(', '.join(rename.files), 400)})."
    if mentions := rename.mentions:
        locations = ", ".join(mentions[:MAX_LISTED_MENTIONS]) + (", ..." if mentions[MAX_LISTED_MENTIONS:] else "")
        text += " The old name remains in strings, comments, large files or code that seems unrelated."
        text += f" Check {locations}."
    diff = truncate_middle("".join(each.diff for each in results), ctx.settings.diff_preview_limit)
    seen = {file: digest for each in results for file, digest in each.seen.items()}
    return ToolResult(text, summary=summary, diff=diff, seen=seen)
