"""Reduce the output of test runners, compilers and progress bars to what a model needs."""

import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.protocol.text import truncate_middle
from orchestrator.tools.context import ToolContext
from orchestrator.verification.reports import Failure

MAX_DETAILED_FAILURES = 3
_ERROR_LINE = re.compile(
    r"^.{0,200}?(?:\b(?:error|Error)\b(?:\[\w+\]| TS\d+)?:|panicked at).*(?:\n +--> .*)?", re.MULTILINE
)

_ROUTINE_LINES = re.compile(
    r"""^(?=.{0,400}$)(?:  # The length bound limits backtracking.
      \S+::.*\ (?:PASSED|SKIPPED|XFAIL)\b.* | \[gw\d+\].*\ PASSED\ .* | PASSED\ \S+::.*  # pytest -v
    | (?:\S+\.py\ )?[.sx]+\ +\[\ *\d+%\]                                                 # pytest
    | .*\ \.\.\.\ (?:ok|ignored|skipped\ .*)                                             # unittest, cargo
    | \ *[✓✔√]\ .* | \ *PASS\ +\S+\.[cm]?[jt]sx?\b.*                                     # node, jest, vitest
    | \ *ok\ \d+\ -\ .*(?:\n\ *---\n(?:\ .*\n){0,6}?\ *\.\.\.)? | \ *\#\ Subtest:\ .*    # TAP
    | ===\ (?:RUN|PAUSE|CONT)\ .* | \ *---\ (?:PASS|SKIP):\ .*                           # go
    | ok\ +\t\S+\t.* | \?\ +\t\S+\t\[no\ test\ files\]
    | \ *(?:Compiling|Checking|Downloaded|Fresh)\ \S+\ v\d.*                             # cargo
    | \[\ *\d+(?:%|/\d+)\]\ (?:Building|Built|Linking|Compiling)\ .*                     # cmake, ninja
    | make\[\d+\]:\ (?:Entering|Leaving)\ directory\ .*
    | (?:cc|gcc|g\+\+|c\+\+|clang(?:\+\+)?)\ (?:.*\ )?-c\ .*
    | \ +(?:at\ )?(?:.*\()?node:[\w/]+:\d+:\d+\)?                                        # node's own stack frames
    )$\n?""",
    re.VERBOSE | re.MULTILINE,
)


def collapse_progress_frames(text: str) -> str:
    """Keep the last frame of each line that carriage returns redraw."""
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def remove_routine_lines(text: str) -> str:
    """Remove passed tests and build steps. Any line that is not recognized stays."""
    return _ROUTINE_LINES.sub("", text)


def truncate_around_errors(text: str, max_chars: int) -> str:
    """Truncate the middle of `text`, and list the compiler errors that were in it."""
    if len(text) <= max_chars:
        return text
    truncated = truncate_middle(text, max_chars * 2 // 3)
    errors = "\n".join(line for line in dict.fromkeys(_ERROR_LINE.findall(text)) if line not in truncated)
    return (
        f"{truncated.rstrip()}\n[Errors in the part left out:]\n{errors}"[:max_chars]
        if errors
        else truncate_middle(text, max_chars)
    )


def format_failures(failures: Sequence[Failure], output: str, max_chars: int) -> str:
    """Format the first few `failures`, or `output` if there is none."""
    texts = [each.text if each.test_id in each.text else f"{each.test_id}\n{each.text}" for each in failures]
    texts = texts[:MAX_DETAILED_FAILURES] or [output]
    reduced = (remove_routine_lines(collapse_progress_frames(text)).strip() for text in texts)
    return "\n\n".join(truncate_around_errors(text, max_chars // len(texts)) for text in reduced)


def save_output(ctx: ToolContext, text: str) -> Path:
    (path := ctx.processes.allocate_spill_path()).write_bytes(text.encode(errors="replace"))
    return path
