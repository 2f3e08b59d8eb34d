"""Apply edits while preserving line endings, and reject placeholders that would delete content."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from orchestrator.editing.diffs import count_common_ends
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import MASK, format_count
from orchestrator.workspace.text import LINE_CUT_MARKER, TextFile, split_lines

_COMMENT_START = re.compile(r"\s*(?:#|//|/\*|\{/\*|<!--|--|;|%|[(\[]?(?:\.\.\.|…))")
_ELISION = re.compile(
    r"(?:\.\.\.|…)\W*(?:the )?(?:rest|remainder|remaining|existing|previous|original|other|same|unchanged|keep)\b"
    r"|\b(?:unchanged|omitted|as before|existing code|the same)\W*(?:\.\.\.|…)"
    r"|^\W*(?:the )?(?:rest|remainder|remaining|existing|previous|other) (?:of )?(?:the )?(?:\w+ ){0,3}"
    r"(?:unchanged|omitted|the same|as before|goes here)\W*$"
    r"|^\W*(?:the )?rest of (?:the )?(?:file|code|class|function|method|implementation)\W*$",
    re.IGNORECASE,
)


class LineEdit(Struct, frozen=True):
    start_line: int
    end_line: int
    new_text: str


def overwrite_text(file: TextFile, content: str) -> str:
    content = file.restore_escapes(content).removeprefix("\ufeff")
    if file.text and not file.text.endswith("\n"):
        content = strip_line_ending(content)
    return fit_replacement(file.text, content, file.newline) if "\n" in file.text else content


def append_text(file: TextFile, content: str) -> str:
    content = file.restore_escapes(content)
    return file.text + (fit_replacement("", content, file.newline) if "\n" in file.text else content)


def apply_line_edits(file: TextFile, edits: Sequence[LineEdit]) -> str:
    """Replace whole lines, numbered as in `file`. A range that ends just before its start is an insertion."""
    if not edits:
        raise ToolError("edits is empty. Give at least one {start_line, end_line, new_text}.")
    newline = file.newline
    is_unterminated = bool(file.text) and not file.text.endswith("\n")
    lines = split_lines(file.text + newline if is_unterminated else file.text)
    parts: list[str] = []
    consumed = 0
    for edit in sorted(edits, key=lambda edit: (edit.start_line, edit.end_line)):
        start, end = edit.start_line - 1, edit.end_line
        if not 0 <= start <= end <= len(lines):
            size = format_count(len(lines), "line")
            raise ToolError(f"Lines {start + 1}-{end} are not a range in {file.name}, which has {size}.")
        if start < consumed:
            raise ToolError(f"Two edits overlap at line {start + 1}. Merge them into one.")
        new = file.restore_escapes(edit.new_text)
        new = new and strip_line_ending(new) + "\n"
        parts += [*lines[consumed:start], fit_replacement("".join(lines[start:end]), new, newline)]
        consumed = end
    text = "".join(parts + lines[consumed:])
    if is_unterminated:
        return text.removesuffix(newline) if text.endswith(newline) else strip_line_ending(text)
    return text


def fit_replacement(
    old: str, new: str, newline: str, quoted: str | None = None, indent: Callable[[str], str] = str
) -> str:
    """Return `new` adapted to replace `old`. Unchanged lines keep their bytes, and other lines end with `newline`.

    `quoted` is the model's line-for-line version of `old`, if it differs. `indent` is applied to changed lines.
    """
    originals = split_lines(old)
    before = split_lines(normalize_newlines(old if quoted is None else quoted))[: len(originals)]
    after = split_lines(normalize_newlines(new))
    leading, trailing = count_common_ends(before, after)
    unused_originals: dict[str, deque[str]] = defaultdict(deque)
    for index in range(leading, len(before) - trailing):
        unused_originals[before[index]].append(originals[index])
    middle = [
        unused_originals[line].popleft() if unused_originals.get(line) else indent(line).replace("\n", newline)
        for line in after[leading : len(after) - trailing]
    ]
    return "".join(originals[:leading] + middle + originals[len(before) - trailing : len(before)])


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n")


def strip_line_ending(text: str) -> str:
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def reject_placeholders(old: str, new: str) -> None:
    """Raise ToolError if `new` replaces lines of `old` with a mask, truncation marker or elision comment."""
    before, after = ({line.strip() for line in text.split("\n")} for text in (old, new))
    if not before - after - {""}:
        return
    for marker in (MASK, LINE_CUT_MARKER):
        if new.count(marker) > old.count(marker):
            raise ToolError(
                f"{marker} stands for text that you were not shown, and writing it would destroy that text. "
                "Use replace_in_file on only the part that must change."
            )
    for line in sorted(after - before):
        if len(line) < 200 and _COMMENT_START.match(line) and _ELISION.search(line):
            raise ToolError(
                f"The line {line!r} would replace real content. "
                "Write the text in full, or use replace_in_file on only the part that must change."
            )
