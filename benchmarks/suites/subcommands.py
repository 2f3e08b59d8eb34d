"""Wall time of each `orchestrator` subcommand on a small and a large project, including the launch."""

import json
import subprocess
import time
from typing import NamedTuple

from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.completeness import require_all_timed
from benchmarks.corpora import DJANGO
from benchmarks.report import Row
from benchmarks.suites.teams import COMMAND
from benchmarks.suites.used_project import ANSWER, EDIT_REPLY, REPAIR_REPLY, UsedProject, compare_sizes
from orchestrator.cli import COMMANDS, team, worktree
from tests.support.server import Reply, make_call

PEERS = [DJANGO]


class Case(NamedTuple):
    line: str
    """`{run}` is the id of the latest team run."""
    expected_text: str = ""
    """In stdout. The exit code must be 0 as well."""
    replies: tuple[Reply, ...] = ()
    server_input: str | None = None
    """For a server: its stdin. It is timed to its first line of output, and then terminated."""


_INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
CASES = (
    Case("completion bash", "complete"),
    Case("tools", "read_file"),
    Case("doctor", "a call was made", (make_call("read_file", path="notes.txt"),)),
    Case("sessions", "long"),
    Case("sessions --all --grep 'file 7.'", "long"),
    Case("replay long", "good order"),
    Case("index", "file"),
    Case("search add numbers", "adder.py"),
    Case("fix --yolo 'add_numbers(1, 2) should return 3'", "add_numbers", (REPAIR_REPLY,)),
    Case("--worktree edited --yolo -p edit", ANSWER, (EDIT_REPLY,)),
    Case("worktree list", "unmerged"),
    Case("worktree merge edited --yolo", "part_0.py"),
    Case("review", ANSWER),
    Case("undo", "part_0.py"),
    Case("undo --redo", "part_0.py"),
    Case("--worktree unchanged -p go", ANSWER),
    Case("worktree discard unchanged", "Discarded"),
    Case("--resume long -p go", ANSWER),
    Case("team import team.json --name copy", "Imported"),
    Case("team list", "chain"),
    Case("team show chain", "n4"),
    Case("team export chain", "n4"),
    Case("""team run chain --inputs '{"v": 0}'"""),
    Case("team runs", "chain"),
    Case("team trace {run}", "n4"),
    Case("team rerun {run}"),
    Case("team rename copy renamed", "Renamed"),
    Case("team delete renamed --yes", "Deleted"),
    Case("team restore renamed", "Restored"),
    Case("canvas --no-open --port 0", "http://", server_input=""),
    Case("acp", "agentCapabilities", server_input=f"{json.dumps(_INITIALIZE)}\n"),
)
EXCLUSIONS = {
    "team chat": "loads a run as `team trace` does, and then runs one turn",
    "team resume": "loads a run as `team trace` does, and then runs the nodes as `team rerun` does",
    "team cancel": "needs a run in progress, and only creates a marker file",
}


def check_completeness() -> None:
    actions = [*(f"team {name}" for name in team.ACTIONS), *(f"worktree {name}" for name in worktree.ACTIONS)]
    require_all_timed([*COMMANDS, *actions], (case.line for case in CASES), EXCLUSIONS)


def run_suite(bench: BenchmarkContext) -> list[Row]:
    check_completeness()
    return compare_sizes(bench, lambda project: {case.line: _time_case(project, case) for case in CASES})


def _time_case(project: UsedProject, case: Case) -> float:
    line = project.insert_run_id(case.line)
    started = time.perf_counter()
    if case.server_input is None:
        output, ended = project.run_command(line, *case.replies), time.perf_counter()
    else:
        output, ended = _read_first_line(project, line, case.server_input)
    if case.expected_text not in output:
        raise BenchmarkError(f"{line} did not print {case.expected_text!r}. Last output:\n{output[-2000:]}")
    return (ended - started) * 1000


def _read_first_line(project: UsedProject, line: str, server_input: str) -> tuple[str, float]:
    """Return a server's first line of output, and the time of its arrival."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([COMMAND, *line.split()], cwd=project.workspace, env=project.environment, **pipes) as server:
        try:
            print(server_input, end="", file=server.stdin, flush=True)
            return server.stdout.readline(), time.perf_counter()
        finally:
            server.terminate()
