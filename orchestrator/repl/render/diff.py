"""Render a unified diff as numbered, coloured lines."""

import re
from collections.abc import Iterator

from rich.text import Text

from orchestrator.repl.render.styled_text import BOLD, DIM, ERROR, SUCCESS, Painter, build_text

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_FILE = re.compile(r"^--- .*\n\+\+\+ .*\n@@", re.MULTILINE)
_STYLES = {"+": SUCCESS, "-": ERROR, " ": DIM}


def render_diff(painter: Painter, diff: str, *, show_names: bool = False) -> Iterator[Text]:
    """Yield wrapped, untruncated rows. File names are shown if `diff` has several files or `show_names` is set."""
    lines = diff.removesuffix("\n").split("\n")
    hunks = [hunk for line in lines if (hunk := _HUNK.match(line))]
    digits = len(str(max((int(hunk[side]) + int(hunk[side + 1] or 1) for hunk in hunks for side in (1, 3)), default=0)))
    show_names = show_names or len(_FILE.findall(diff)) > 1
    old_line = new_line = old_remaining = new_remaining = 0
    old_name, is_first_hunk = "", True
    for line in lines:
        sign = line[:1]
        if (old_remaining > 0 or new_remaining > 0) and sign in _STYLES:
            margin = build_text(
                (f"  {old_line if sign == '-' else new_line:>{digits}} ", DIM), (f"{sign} ", _STYLES[sign])
            )
            yield from painter.wrap_with_margin(build_text((line[1:].removesuffix("\r"), _STYLES[sign])), margin)
            if sign != "+":
                old_line, old_remaining = old_line + 1, old_remaining - 1
            if sign != "-":
                new_line, new_remaining = new_line + 1, new_remaining - 1
        elif hunk := _HUNK.match(line):
            old_line, old_remaining, new_line, new_remaining = (int(number or 1) for number in hunk.groups())
            if not is_first_hunk:
                yield build_text((f"  {'⋮':>{digits}}", DIM))
            is_first_hunk = False
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            is_first_hunk = True
            if show_names:
                name = old_name if line[4:] == "/dev/null" else line[4:].removeprefix("b/")
                yield from painter.wrap_with_margin(build_text((name, BOLD)), "  ")
        elif line and not line.startswith(("diff --git ", "index ")):
            yield from painter.wrap_with_margin(build_text((line, DIM)), "  ")
