"""Text output: one line per attempt, and a table by kind."""

from collections.abc import Callable, Sequence

from benchmarks.report import render_markdown_table
from benchmarks.tasks.attempt import Attempt

_TOTALS: dict[str, Callable[[Attempt], float]] = {
    "timeouts": lambda attempt: attempt.agent_result.exit_code is None,
    "seconds": lambda attempt: attempt.agent_result.seconds,
    "prompt tokens": lambda attempt: attempt.usage.prompt,
    "cached prompt tokens": lambda attempt: attempt.usage.cached,
    "completion tokens": lambda attempt: attempt.usage.completion,
}


def format_attempt(attempt: Attempt) -> str:
    result = attempt.agent_result
    status = "timeout" if result.exit_code is None else f"exit {result.exit_code}"
    return (
        f"{attempt.task.name:36} {attempt.agent:12} {'solved' if attempt.is_solved else 'failed'}  {status:8}"
        f"{result.seconds:6.1f} s {len(attempt.usage.request_bodies):3} requests"
        + (", token limit reached" if attempt.usage.capped else "")
    )


def render_summary(attempts: Sequence[Attempt]) -> str:
    agents = dict.fromkeys(attempt.agent for attempt in attempts)
    columns = [[attempt for attempt in attempts if attempt.agent == agent] for agent in agents]
    rows = [["kind", *agents]]
    for kind in dict.fromkeys(attempt.task.kind for attempt in attempts):
        rows.append([kind, *(_format_score([each for each in column if each.task.kind == kind]) for column in columns)])
    rows.append(["all", *map(_format_score, columns)])
    for label, get_value in _TOTALS.items():
        rows.append([label, *(f"{sum(map(get_value, column)):,.0f}" for column in columns)])
    return render_markdown_table(rows)


def _format_score(attempts: Sequence[Attempt]) -> str:
    return f"{sum(attempt.is_solved for attempt in attempts)}/{len(attempts)}"
