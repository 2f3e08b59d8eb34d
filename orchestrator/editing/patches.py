"""Parse and apply the `*** Begin Patch` format, whose hunks are located by context instead of line numbers."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from orchestrator.editing.edits import LineEdit
from orchestrator.protocol.errors import ToolError

_USAGE = (
    "A patch has sections that start with `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`, "
    "and lines that start with +, - or a space."
)


class Hunk(Struct):
    anchors: list[str] = []
    """Lines that precede the hunk, from its `@@` headers."""
    lines: list[str] = []
    """Each starts with `+`, `-` or a space."""
    is_at_end: bool = False
    separator_count: int = 0
    """How many of the last `lines` were empty in the patch, and so may only separate it from what follows."""

    @property
    def has_content(self) -> bool:
        return len(self.lines) > self.separator_count

    def remove_separators(self) -> "Hunk":
        return Hunk(self.anchors, self.lines[: len(self.lines) - self.separator_count], self.is_at_end)

    def add_line(self, line: str, empty_line: str) -> None:
        self.lines.append(line or empty_line)
        self.separator_count = 0 if line else self.separator_count + 1

    @property
    def old_lines(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new_text(self) -> str:
        return "".join(f"{line[1:]}\n" for line in self.lines if line[0] != "-")


class FilePatch(Struct):
    action: str
    """`Add`, `Update` or `Delete`."""
    path: str
    hunks: list[Hunk]
    destination: str = ""

    @property
    def new_text(self) -> str:
        return "".join(hunk.new_text for hunk in self.hunks)


def parse_patch(text: str) -> list[FilePatch]:
    patches: list[FilePatch] = []
    lines = re.split(r"\r?\n", text.strip())
    for index, line in enumerate(lines):
        if line.rstrip() == "*** Begin Patch" or (line.rstrip() == "*** End Patch" and index == len(lines) - 1):
            continue
        if header := re.fullmatch(r"\*\*\* (Add|Update|Delete) File: (.+)", line):
            patches.append(FilePatch(header[1], header[2].strip(), [Hunk()]))
        elif not (patches and _add_line(patches[-1], line)) and line:
            raise ToolError(f"Line {index + 1} of the patch is not valid: {line[:80]}\n{_USAGE}")
    for patch in patches:
        hunks = (hunk for hunk in patch.hunks if hunk.has_content)
        patch.hunks = [hunk.remove_separators() if patch.action == "Add" else hunk for hunk in hunks]
        if patch.action == "Update" and not (patch.hunks or patch.destination):
            raise ToolError(f"The patch has no change for {patch.path}. {_USAGE}")
    if not patches:
        raise ToolError(f"The patch is empty. {_USAGE}")
    return patches


def _add_line(patch: FilePatch, line: str) -> bool:
    """Return whether `line` is valid in `patch`."""
    hunk = patch.hunks[-1]
    if patch.action != "Update":
        if is_valid := patch.action == "Add" and line[:1] in ("+", ""):
            hunk.add_line(line, "+")
        return is_valid
    if line.startswith("*** Move to: "):
        patch.destination = line.removeprefix("*** Move to: ").strip()
    elif line.rstrip() == "*** End of File":
        hunk.is_at_end = True
    elif line.startswith("@@"):
        patch.hunks.append(hunk := Hunk([] if hunk.has_content else hunk.anchors))
        if anchor := re.sub(r"^@@(?: -[\d,]+ \+[\d,]+ @@.*| @@)?", "", line).strip():
            hunk.anchors.append(anchor)
    elif line[:1] in "+- ":
        hunk.add_line(line, " ")
    else:
        return False
    return True


def locate_hunks(text: str, patch: FilePatch) -> list[LineEdit]:
    """Return the line edits that apply `patch` to `text`. Each hunk matches at its first position after the last."""
    lines = re.split(r"\r?\n", text)
    if not lines[-1]:
        lines.pop()
    edits, index = [], 0
    for hunk in patch.hunks:
        for anchor in hunk.anchors:
            pattern = re.compile(rf"\s*{re.escape(anchor)}(?!(?<=\w)\w)")  # `def get` must not match `def get_all`.
            matches = [each for each, line in enumerate(lines) if pattern.match(line)]
            if not matches:
                raise ToolError(f"{patch.path} has no line that matches `@@ {anchor}`. Nothing changed.")
            # Consecutive hunks may repeat the anchor of their enclosing definition.
            index = next((each for each in matches if each >= index), index)
        try:
            index = _find_hunk(lines, hunk, index, patch.path)
        except ToolError:
            hunk = hunk.remove_separators()
            index = _find_hunk(lines, hunk, index, patch.path)
        context = iter(lines[index:])
        new_lines = []
        for line in hunk.lines:
            content = line[1:] if line[0] == "+" else next(context)
            new_lines += [] if line[0] == "-" else [f"{content}\n"]
        edits.append(LineEdit(index + 1, index + len(hunk.old_lines), "".join(new_lines)))
        index += len(hunk.old_lines)
    return edits


def _find_hunk(lines: Sequence[str], hunk: Hunk, start: int, path: str) -> int:
    """Return the first index in `lines`, from `start` on, at which `hunk` applies."""
    if not (expected := hunk.old_lines):
        return min(start + 1, len(lines)) if hunk.anchors and not hunk.is_at_end else len(lines)
    start = max(start, len(lines) - len(expected)) if hunk.is_at_end else start
    normalizers: tuple[Callable[[str], str], ...] = (str, str.rstrip)
    for normalize in normalizers:
        actual, target = list(map(normalize, lines)), list(map(normalize, expected))
        for index in range(start, len(lines)):
            if actual[index] == target[0] and actual[index : index + len(target)] == target:
                return index
    excerpt = "\n".join(expected[:10])
    raise ToolError(f"Nothing changed. Read {path} again: from line {start + 1} on, it does not have:\n{excerpt}")
