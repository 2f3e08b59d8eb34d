"""Compute an edit from a file's current content, then preview or save it."""

from collections.abc import Sequence
from typing import Self

from orchestrator.editing import edits, matching
from orchestrator.editing.diffs import format_unified_diff
from orchestrator.editing.patches import FilePatch, locate_hunks
from orchestrator.editing.syntax_check import find_new_syntax_error
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count, mask_secrets, truncate_middle
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult
from orchestrator.workspace.moves import remove_new_parents_on_error
from orchestrator.workspace.paths import compute_digest
from orchestrator.workspace.text import TextFile, read_limited_bytes, resolve_existing_file, split_lines
from orchestrator.workspace.writes import check_writable, write_atomically


class FileEditor:
    """Call one method that edits, such as `replace_text`, then `format_diff` or `save_file`."""

    _old: TextFile
    _is_new: bool
    _new_text: str

    def __init__(self, ctx: ToolContext, path: str) -> None:
        self._ctx = ctx
        self._path = path
        self._file = ctx.workspace.resolve(path)
        self._note = ""

    def overwrite_text(self, content: str) -> Self:
        self._load_file(allow_create=True)
        self._require_seen()
        if self._is_new:
            return self._set_new_text(self._old.restore_escapes(content))
        text = edits.overwrite_text(self._old, content)
        if content.endswith("\n") and not text.endswith("\n"):
            self._note = " As before, it has no final newline."
        return self._set_new_text(text)

    def append_text(self, content: str) -> Self:
        self._load_file(allow_create=True)
        if self._old.text[-1:] not in ("", "\n") and not content.startswith(("\n", "\r\n")):
            self._note = " It had no final newline, so the text continues its last line."
        self._new_text = edits.append_text(self._old, content)
        self._old.require_same_encoding(self._new_text)
        return self

    def replace_text(self, old: str, new: str, replace_all: bool) -> Self:
        self._load_file()
        text, count = matching.replace_text(
            self._old, old, new, everywhere=replace_all, secrets=self._ctx.settings.secrets
        )
        if replace_all:
            self._note = f" Replaced {format_count(count, 'occurrence')}."
        return self._set_new_text(text)

    def patch_lines(self, line_edits: Sequence[edits.LineEdit]) -> Self:
        self._load_file()
        self._require_seen()
        return self._set_new_text(edits.apply_line_edits(self._old, line_edits))

    def apply_hunks(self, patch: FilePatch) -> Self:
        self._load_file()
        return self._set_new_text(edits.apply_line_edits(self._old, locate_hunks(self._old.text, patch)))

    def replace_lines(self, start_line: int, old: str, new: str) -> Self:
        """Replace the lines `old`, which must still start at `start_line`."""
        self._load_file()
        end_line = start_line + len(split_lines(old)) - 1
        self._require_unchanged("".join(split_lines(self._old.text)[start_line - 1 : end_line]) == old)
        return self._set_new_text(edits.apply_line_edits(self._old, [edits.LineEdit(start_line, end_line, new)]))

    def exchange_text(self, old: str, new: str) -> Self:
        """Use `new`, which the program has computed from the file's whole text `old`."""
        self._load_file()
        self._require_unchanged(self._old.text == old)
        return self._set_new_text(new)

    def restore_file(self) -> None:
        """Revert `save_file`."""
        write_atomically(self._file, self._old.data)

    def format_diff(self) -> str:
        name = self._ctx.workspace.format_path(self._file)
        diff = format_unified_diff(self._old.text, self._new_text, "/dev/null" if self._is_new else name, name)
        return mask_secrets(diff, self._ctx.settings.secrets)

    def save_file(self) -> ToolResult:
        data, before = self._old.encode_text(self._new_text), None if self._is_new else self._old.data
        seen = {str(self._file): compute_digest(data)} if self._is_seen else {}
        if data == before:
            text = f"Nothing changed: {self._path} has this text already, and edits keep its line endings.{self._note}"
            return ToolResult(text, summary="no change", seen=seen)
        self._require_unchanged(before == (self._file.read_bytes() if self._file.exists() else None))
        with remove_new_parents_on_error(self._file):
            write_atomically(self._file, data)

        diff = self.format_diff()
        added, removed = (diff.partition("\n@@")[2].count("\n" + sign) for sign in "+-")
        summary = f"+{added} -{removed}"
        text = f"{'Created' if self._is_new else 'Edited'} {self._path} ({summary} lines).{self._note}"
        if other_link_count := self._file.stat().st_nlink - 1:
            links = format_count(other_link_count, "other hard link")
            text += f"\nThis also changed the file's {links}, possibly outside the workspace. Tell the user."
            summary += f", also changed {links}"
        if error := find_new_syntax_error(self._file, before, data):
            text += f"\nThe file now has a syntax error: {error}. Fix it."
            summary += ", syntax error"
        diff_preview = truncate_middle(diff, self._ctx.settings.diff_preview_limit)
        return ToolResult(text, summary=summary, diff=diff_preview, seen=seen)

    def _load_file(self, *, allow_create: bool = False) -> None:
        if self._path.endswith("/"):
            raise ToolError(f"{self._path} is a directory path. Pass a file path.")
        self._is_new = allow_create and not self._file.exists()
        if not self._is_new:
            resolve_existing_file(self._ctx.workspace, self._path)
        check_writable(self._file)
        self._old = TextFile(b"" if self._is_new else read_limited_bytes(self._file, self._path), self._path)

    @property
    def _is_seen(self) -> bool:
        return self._is_new or self._ctx.seen_digests.get(str(self._file)) == compute_digest(self._old.data)

    def _require_unchanged(self, is_unchanged: bool) -> None:
        if not is_unchanged:
            raise ToolError(f"{self._path} changed while it was being edited. Read it again.")

    def _require_seen(self) -> None:
        if self._is_seen:
            return
        if str(self._file) in self._ctx.seen_digests:
            raise ToolError(f"{self._path} has changed since you read it. Read it again, and keep those changes.")
        raise ToolError(f"{self._path} exists and you have not read it. Use read_file first.")

    def _set_new_text(self, text: str) -> Self:
        edits.reject_placeholders(self._old.text, text)
        self._old.require_same_encoding(text)
        self._new_text = text
        return self
