"""Tools that list directories and report file metadata."""

import os
import stat
import time
from collections.abc import Iterator

from orchestrator.protocol.effects import Read
from orchestrator.protocol.text import format_count
from orchestrator.toolkits.bounded_list import BoundedList
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace import text
from orchestrator.workspace.ignore import get_directory_rules


@tool(effects=lambda path: [Read(path)])
def list_directory(ctx: ToolContext, path: str = ".") -> ToolResult:
    """List all that a folder holds, with the sizes of files."""
    with os.scandir(text.resolve_existing_directory(ctx.workspace, path)) as scan:
        entries = sorted(scan, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    listing = BoundedList(ctx.output_limit)
    for entry in entries:
        if not listing.add_row(_format_entry(entry)):
            break
    count = format_count(len(entries), "entry", "entries")
    return ToolResult(
        listing.format_text(f"{path} is empty.", f"Of {count}, find others with find_files."), summary=count
    )


@tool(effects=lambda path: [Read(path)])
def tree(ctx: ToolContext, path: str = ".", max_depth: int = 3, show_hidden: bool = False) -> ToolResult:
    """Show the folders and files under a path as an indented tree, without what git ignores."""
    rules, start_directory = get_directory_rules(
        ctx.workspace.root, text.resolve_existing_directory(ctx.workspace, path)
    )

    def iterate_rows(directory: str, depth: int, depth_limit: int) -> Iterator[str]:
        if ctx.is_read_denied(rules.root / directory):
            yield f"{'  ' * depth}[Denied by a rule]"
            return
        try:
            entries = rules.list_entries(directory)
        except OSError as error:
            yield f"{'  ' * depth}[{error.strerror}]"
            return
        for entry_path, entry in entries:
            if show_hidden or not entry.name.startswith("."):
                yield "  " * depth + _format_name(entry)
                if depth + 1 < depth_limit and entry.is_dir(follow_symlinks=False):
                    yield from iterate_rows(entry_path, depth + 1, depth_limit)

    # Use the greatest depth that fits the output limit: a complete tree is more useful than a truncated one.
    listing, note = BoundedList(ctx.output_limit), ""
    all(map(listing.add_row, iterate_rows(start_directory, 0, 1)))
    for depth in range(2, max_depth + 1):
        deeper_listing = BoundedList(ctx.output_limit)
        if not all(map(deeper_listing.add_row, iterate_rows(start_directory, 0, depth))):
            note = f"Only {format_count(depth - 1, 'level')} would fit. Pass a subdirectory as path to see more."
            break
        if len(deeper_listing.rows) == len(listing.rows):
            break
        listing = deeper_listing
    output = listing.format_text(f"{path} has nothing to show.", "Find others with find_files.", note)
    return ToolResult(output, summary=format_count(len(listing.rows), "entry", "entries"))


@tool(effects=lambda path: [Read(path)])
def file_info(ctx: ToolContext, path: str) -> ToolResult:
    """Give the type, size, permissions and time of change of a file or folder, and a text file's lines and encoding."""
    file = text.resolve_existing_path(ctx.workspace, path)
    status = file.stat()
    fields = {
        "path": text.escape_filename(ctx.workspace.format_path(file)),
        "type": "directory" if file.is_dir() else "special file",
    }
    if ctx.workspace.resolve_no_follow(path).is_symlink():
        fields["reached by the link"] = path
    if file.is_file():
        is_binary = text.is_binary(text.read_head(file))
        fields |= {"type": "binary file" if is_binary else "text file", "size": format_count(status.st_size, "byte")}
        if not is_binary and status.st_size <= text.MAX_LOADED_BYTES:
            fields |= _describe_text_file(text.TextFile(file.read_bytes(), path))
    fields["permissions"] = stat.filemode(status.st_mode)
    fields["modified"] = time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(status.st_mtime))
    return ToolResult("\n".join(f"{name}: {value}" for name, value in fields.items()), summary=fields["type"])


def _describe_text_file(file: text.TextFile) -> dict[str, str]:
    crlf = file.text.count("\r\n")
    endings = [name for name, count in (("LF", file.text.count("\n") - crlf), ("CRLF", crlf)) if count]
    encoding = f"{file.encoding} with a BOM" if file.bom else file.encoding
    return {
        "lines": f"{text.count_lines(file.text):,}",
        "line endings": " and ".join(endings) or "none",
        "encoding": encoding if text.to_display_text(file.text) == file.text else f"not valid {file.encoding}",
    }


def _format_entry(entry: os.DirEntry[str]) -> str:
    try:
        size = f" ({text.format_size(entry.stat().st_size)})" if entry.is_file(follow_symlinks=False) else ""
        return _format_name(entry) + size
    except OSError as error:  # The directory has read permission but no search permission.
        return f"{text.escape_filename(entry.name)} [{error.strerror}]"


def _format_name(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return text.escape_filename(f"{entry.name} -> {os.readlink(entry)}")
    return text.escape_filename(entry.name) + ("/" if entry.is_dir() else "")
