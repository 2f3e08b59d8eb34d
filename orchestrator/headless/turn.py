"""`orchestrator -p PROMPT`: run one turn and report its status as the exit code."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, redirect_stdout

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.headless.reporter import Reporter
from orchestrator.headless.stdin import read_stdin
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.events import TurnEnded
from orchestrator.protocol.messages import Usage
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.markdown_commands import expand_prompt
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.workspace.threads import run_in_thread

_NOT_STARTED = TurnEnded("interrupted", "", Usage())


class Task(Struct, frozen=True):
    prompt: str
    recipe: str | None = None
    variables: Sequence[str] = ()
    timeout: float | None = None


def run_headless(get_launch_options: Callable[[], LaunchOptions], task: Task, *, as_json: bool, use_stdin: bool) -> int:
    """Run `task` and return the exit code. Errors before the turn starts propagate to the caller."""
    if task.variables and not task.recipe:
        raise UsageError("--var needs a recipe: add --recipe NAME.")

    async def run_turn(controller: SessionController) -> None:
        piped_text = await run_in_thread(read_stdin) if use_stdin else ""
        if not (task.prompt.strip() or piped_text.strip() or task.recipe):
            raise UsageError("The prompt is empty. Give it after -p, or on stdin.")
        controller.start()
        await _submit_task(controller, task, piped_text)

    return run_and_report(get_launch_options, run_turn, as_json=as_json, timeout=task.timeout)


def run_and_report(
    get_launch_options: Callable[[], LaunchOptions],
    run_turn: Callable[[SessionController], Awaitable[object]],
    *,
    as_json: bool,
    timeout: float | None,
) -> int:
    """Call `run_turn` with a controller that is not started yet, print the result, and return the exit code.

    If `run_turn` returns False, the work is unfinished even though the turn ended normally.
    """
    reporter = Reporter(as_json=as_json)

    async def run_with_timeout() -> int:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(controller.close)
            try:
                async with asyncio.timeout(timeout) as deadline:
                    reporter.is_unfinished = await run_turn(controller) is False
            except TimeoutError:
                if not deadline.expired():
                    raise
                message = f"Stopped at the timeout of {timeout:g} s (--timeout)."
                reporter.ended = replace(reporter.ended or _NOT_STARTED, status="limit", error=message)
        return 0

    with redirect_stdout(sys.stderr):  # Keep plugin output out of stdout.
        controller = SessionController(get_launch_options(), reporter)
        controller.models.check_endpoint()  # Bad settings fail before any wait for stdin.
        if not (controller.launch.resume or controller.launch.continue_latest):
            controller.switch_session(controller.store.create_session(is_headless=True))
        try:
            run_until_stopped(run_with_timeout())
        except (OrchestratorError, OSError) as error:
            if not reporter.ended:
                raise
            reporter.ended = replace(reporter.ended, status="error", error=describe_error(error))
    # The controller can emit notices as it closes, so the result is printed afterwards.
    session = controller.session
    reporter.expects_json = controller.launch.output_schema is not None
    session_id = session.id if session.messages and not controller.settings.ephemeral else ""
    return reporter.print_result(reporter.ended or _NOT_STARTED, session_id, controller.workspace)


async def _submit_task(controller: SessionController, task: Task, piped_text: str) -> None:
    await controller.models.require_model()
    prompt = await expand_prompt(controller, task.prompt)  # Piped text is untrusted, so it is never expanded.
    must_start = not (task.prompt.strip() or piped_text.strip())
    recipe_prompt = controller.apply_recipe(task.recipe, task.variables, must_start=must_start) if task.recipe else ""
    await controller.submit_prompt(replace(prompt, text=_join_paragraphs(recipe_prompt, prompt.text, piped_text)))


def _join_paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part.strip())
