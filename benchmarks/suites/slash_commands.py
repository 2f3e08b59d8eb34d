"""Time from Enter until the REPL is idle again, for each slash command on a small and a large project."""

import time
from contextlib import suppress
from typing import NamedTuple

import pexpect

from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.completeness import require_all_timed
from benchmarks.corpora import DJANGO
from benchmarks.report import Row
from benchmarks.suites.teams import COMMAND
from benchmarks.suites.used_project import ANSWER, EDIT_REPLY, REPAIR_REPLY, TIMEOUT_SECONDS, UsedProject, compare_sizes
from orchestrator.protocol.text import strip_escapes
from orchestrator.repl.commands import COMMANDS
from tests.support.server import Reply, make_call
from tests.support.terminal import ALT_ENTER, CTRL_C, ENTER, IDLE_PLACEHOLDER

PEERS = [DJANGO]
ERROR_GLYPH, CLEAR_LINE = "✗", "\x15"
SETTLE_SECONDS = 0.1
"""How long the terminal must be silent before the next command."""


class Case(NamedTuple):
    line: str
    """`{run}` is the id of the latest team run."""
    expected_text: str
    """In one style, so that no escape sequence divides it."""
    replies: tuple[Reply, ...] = ()
    answer: str = ""
    """Keys for the dialog that shows `expected_text`. The wait until the dialog accepts keys is not counted."""
    submit_key: str = ENTER
    final_text: str = IDLE_PLACEHOLDER


CASES = (
    Case("/mcp connect fake", "connected"),  # First, because it waits for the rest of the start-up.
    Case("/help", "Ctrl+D"),
    Case("/tools", "delegate"),
    Case("/permissions", "removes one"),
    Case("/mcp tools fake", "tool_1"),
    Case("/memory", "stored in"),
    Case("/recipe", "write-tests"),
    Case("/load", "Which session?", answer=CTRL_C),
    Case("/load long", "Resumed"),
    Case("/status", "running"),
    Case("/context", "tokens"),
    Case("/copy", "last reply"),
    Case("/export long.md", "Exported"),
    Case("/export long.json", "Exported"),
    Case("/fork", "Forked"),
    Case("/save copy", "Saved"),
    Case("/fix add_numbers(1, 2) should return 3", "adder.py", (REPAIR_REPLY,)),
    Case("/queue edit", ANSWER, (EDIT_REPLY,)),
    Case("/diff", "part_4.py"),
    Case("/diff --stat", "part_4.py"),
    Case("/undo", "/redo"),
    Case("/redo", "part_0.py"),
    Case("/review", ANSWER),
    Case("/rewind", "which message?", answer=ENTER, final_text="/redo returns"),
    Case("/task count", ANSWER, (make_call("run_command", command="seq 100000"),)),
    Case("/output", "100000"),
    Case("/commit", ANSWER, (make_call("run_command", command="seq 100000; sleep 600", background=True),)),
    Case("/jobs 1", "Job 1"),
    Case("/jobs stop 1", "stop"),
    Case("/init", ANSWER, (make_call("write_file", path="AGENTS.md", content="Run the tests."),)),
    Case("/recipe recipe-1", ANSWER),
    Case("/skill-1", ANSWER),
    Case("/image picture.png", ANSWER),
    Case("/implement", "this plan?", (make_call("write_file", path="notes.txt", content="Done."),), answer=f"a{ENTER}"),
    Case("/compact", "ompact"),
    Case("/team", "Teams here"),
    Case("/team open chain", "Teams here"),
    Case('/team run chain {"v": 0}', ": success"),
    Case("/team runs", "success"),
    Case("/team trace {run}", "n4"),
    Case("/team add a reviewer", "runs it"),
    Case("/model mock", "The model is"),
    Case("/effort low", "effort is"),
    Case("/profile dev", "The profile is"),
    Case("/safe", "Approvals are on"),
    Case("/yolo", "Approvals are off"),
    Case("/verbose", "in full"),
    Case("/confirm", "Approvals"),
    Case("/watch on", "Watching"),
    Case("/trust", "is trusted"),
    Case("/clear", "new session"),
    Case("/workspace parts", "new session"),
    Case("/queue go", ANSWER),
    Case("/plan", "Plan mode is on"),
    Case("/multi", "Alt+Enter sends", final_text=""),
    Case("/exit", "Resume with", submit_key=ALT_ENTER, final_text=""),
)
EXCLUSIONS = {
    "/setup": "waits for the user, and for the servers that it probes",
    "/login": "waits for a browser and a provider",
    "/logout": "needs a sign-in, and only deletes its tokens",
}


def check_completeness() -> None:
    require_all_timed((command.name for command in COMMANDS), (case.line for case in CASES), EXCLUSIONS)


def run_suite(bench: BenchmarkContext) -> list[Row]:
    check_completeness()
    return compare_sizes(bench, _time_cases)


def _time_cases(project: UsedProject) -> dict[str, float]:
    project.run_command("index")  # Otherwise the REPL builds it during the first commands.
    environment = project.environment | {"TERM": "xterm-256color", "PAGER": "tail"}
    repl = pexpect.spawn(COMMAND, ["--yolo"], cwd=project.workspace, env=environment, dimensions=(40, 100), echo=False)
    repl.delaybeforesend, repl.delayafterread, repl.maxread = None, None, 65536
    try:
        _time_keys(repl, "", IDLE_PLACEHOLDER)
        return {case.line: _time_case(project, repl, case) for case in CASES}
    finally:
        repl.close(force=True)


def _time_case(project: UsedProject, repl: pexpect.spawn, case: Case) -> float:
    line = project.insert_run_id(case.line)
    with suppress(pexpect.TIMEOUT):  # Discard earlier output, which may contain `expected_text`.
        while True:
            repl.read_nonblocking(65536, SETTLE_SECONDS)
    repl.buffer, project.server.script = b"", list(case.replies)
    keys = f"{CLEAR_LINE}{line}{case.submit_key}"
    if not case.answer:
        return _time_keys(repl, keys, case.expected_text, case.final_text)
    dialog_ms = _time_keys(repl, keys, case.expected_text)
    _time_keys(repl, "", "Enter accepts")
    return dialog_ms + _time_keys(repl, case.answer, case.final_text)


def _time_keys(repl: pexpect.spawn, keys: str, *expected_texts: str) -> float:
    """Send `keys`, and return the milliseconds until `expected_texts` have been printed in order."""
    started = time.perf_counter()
    repl.send(keys)
    for text in expected_texts:
        if repl.expect_exact([text.encode(), ERROR_GLYPH.encode(), pexpect.TIMEOUT, pexpect.EOF], TIMEOUT_SECONDS):
            repl.expect([pexpect.TIMEOUT, pexpect.EOF], SETTLE_SECONDS)
            output = strip_escapes(repl.before.decode(errors="replace"))[-2000:]
            raise BenchmarkError(f"{keys!r} did not print {text!r}. Last output:\n{output}")
    return (time.perf_counter() - started) * 1000
