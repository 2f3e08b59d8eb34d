"""Describe failing tests and their likeliest cause."""

import re

from orchestrator.protocol.text import format_code_block, join_names, truncate_middle
from orchestrator.repair.localization import Localizer, Suspect
from orchestrator.repair.mutations import Mutant
from orchestrator.verification.reports import Failure, TestReport
from orchestrator.workspace.text import escape_filename, to_display_text

MAX_PROBLEM_CHARS, MAX_SOURCE_CHARS = 600, 1200
MAX_LISTED_TESTS = 3
CONTEXT_LINES = 6
_FAILURE_DETAIL = r"(?m)^(?:E +(?!\+|Use -v)|\s*(?=(?:expected|actual|error|Expected|Received|\w*Error|panic)\b))(\S.*)"


def describe_failure(failure: Failure, localizer: Localizer) -> str:
    details = [line[:160] for line in re.findall(_FAILURE_DETAIL, failure.text)[:3]]
    text = "\n".join(filter(None, [localizer.quote_test_lines(failure), *details])) or failure.text
    return truncate_middle(f"This test must pass:\n{text}", MAX_PROBLEM_CHARS)


def format_diagnosis(
    command: str, report: TestReport, suspect: Suspect, localizer: Localizer, hint: Mutant | None
) -> str:
    """A long function is reduced to the lines around its most suspicious one."""
    definition, scores = suspect.definition, suspect.line_scores
    lines, first_line = definition.source.replace("\r\n", "\n").rstrip("\n").split("\n"), definition.start_line
    if len(definition.source) > MAX_SOURCE_CHARS:
        focus_line = hint.line_number if hint else max(scores, key=scores.__getitem__, default=first_line)
        start = max(focus_line - first_line - CONTEXT_LINES, 0)
        lines, first_line = lines[start : start + 2 * CONTEXT_LINES + 1], first_line + start
    names = join_names([each.test_id for each in report.failures], MAX_LISTED_TESTS)
    parts = [
        f"`{command}` fails {names}".rstrip() + ".",
        f"The likeliest cause is in {definition.name}, in {escape_filename(definition.path)}, from line {first_line}:",
        format_code_block("\n".join(lines)),
        describe_failure(next(iter(suspect.failures)), localizer),
    ]
    if hint:
        old = lines[hint.line_number - first_line].strip()
        parts.append(f"That test passes if you replace `{old}` with `{hint.line.strip()}`, which may be the fix.")
    return to_display_text("\n".join(parts))
