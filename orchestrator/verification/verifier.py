"""Decide whether a turn's changes pass the project's tests."""

import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.permissions.gate import Gate
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.effects import Run
from orchestrator.protocol.errors import PermissionDeniedError, ToolError, describe_error
from orchestrator.protocol.events import Sink, VerificationFinished, VerificationStarted
from orchestrator.protocol.text import format_count, join_names, replace_surrogates
from orchestrator.retrieval.file_categories import is_test_path
from orchestrator.sessions.undo.session_changes import ChangedFile
from orchestrator.tools.context import ToolContext
from orchestrator.tools.hooks import AgentHooks, AuthorizedCall
from orchestrator.verification.baseline import run_baseline
from orchestrator.verification.commands import TestCommand, build_filter_arguments, find_test_command
from orchestrator.verification.impact import Impact, list_code_changes
from orchestrator.verification.reduction import format_failures, save_output
from orchestrator.verification.reports import Failure, TestReport
from orchestrator.verification.runner import run_tests
from orchestrator.workspace.threads import run_in_thread

SLOW_SUITE_SECONDS = 15
MIN_REQUIRED_TIMEOUT = 1800
MAX_FEEDBACK_CHARS = 3000
MAX_LISTED_NAMES = 3
NO_TESTS_EXIT_CODE = 5
"""That of pytest and unittest."""


class Verdict(Struct, frozen=True):
    event: VerificationFinished
    feedback: str = ""
    """The failures, if the model should fix them."""


class Verifier:
    def __init__(
        self,
        ctx: ToolContext,
        gate: Gate,
        call_hooks: AgentHooks,
        list_turn_changes: Callable[[], Awaitable[list[ChangedFile]]],
        emit: Sink,
        required_command: str | None,
    ) -> None:
        """`call_hooks` enclose the test run as they would a `run_command` call."""
        self._ctx, self._gate, self._call_hooks, self._emit = ctx, gate, call_hooks, emit
        self._list_turn_changes, self._required_command = list_turn_changes, required_command
        self._is_suite_slow = False
        self.reset_turn()

    def reset_turn(self, test_request: str = "") -> None:
        """`test_request` asks to fix tests. Those that it names, or else all, count even if they failed before."""
        self._must_resolve = bool(test_request)
        self._required_names = re.findall(r"\btest_\w+|\w+(?:_test|\.test|\.spec)\b", test_request) or [""]
        self._baselines: dict[Sequence[str], TestReport | None] = {}
        self._counted_ids: set[str] = set()
        """Failures that were sent to the model. They still count after it reverts its change."""
        self._has_failed = False

    async def verify_turn(self, *, may_prompt: bool) -> Verdict | None:
        """Return None if there is nothing to verify, or the run requires approval and `may_prompt` is False."""
        if self._gate.plan_mode:
            return None
        ctx, is_required = self._ctx, bool(self._required_command)
        named_command = self._required_command or ctx.settings.verify_command
        if not (command := find_test_command(named_command, ctx.workspace.root, ctx.processes.environment)):
            return None
        try:
            changes = list_code_changes(await self._list_turn_changes(), ctx.workspace.root)
            if not (changes or is_required or self._has_failed or self._must_resolve):
                return None
            gate, effects = self._gate.with_auto_approval() if is_required else self._gate, [Run(command.text)]
            if (
                not (may_prompt or is_required)
                and gate.evaluate_call("run_command", command.text, effects).outcome == "ask"
            ):
                return None
            ctx = replace(ctx, sandboxed=await gate.authorize_call("run_command", command.text, effects))
            call = AuthorizedCall("run_command", {"command": command.text}, effects, ctx)
            self._emit(VerificationStarted(command.text))
            async with self._call_hooks.around_tool_call(call):
                verdict = await (self._run_required if is_required else self._run_stages)(ctx, command, changes)
        except (ToolError, OSError) as error:
            # A refusal cannot clear a failure that is already known.
            status: Literal["failed", "skipped"] = "failed" if is_required or self._has_failed else "skipped"
            return Verdict(self._build_event(status, command, _describe_obstacle(error)))
        self._has_failed = verdict.event.status == "failed"
        if verdict.event.status == "passed" and (tests := [each.name for each in changes if is_test_path(each.name)]):
            text = f"{verdict.event.text} This turn changed tests: {_join_names(tests)}."
            return Verdict(replace(verdict.event, text=text))
        return verdict

    async def _run_required(self, ctx: ToolContext, command: TestCommand, _: Sequence[ChangedFile]) -> Verdict:
        timeout = max(ctx.settings.verify_timeout, MIN_REQUIRED_TIMEOUT)
        report = await run_tests(ctx, command, timeout=timeout, is_sandboxed=ctx.sandboxed)
        if report.has_passed:
            return Verdict(self._build_event("passed", command))
        return self._build_failure(command, report, report.failures)

    async def _run_stages(self, ctx: ToolContext, command: TestCommand, changes: Sequence[ChangedFile]) -> Verdict:
        """Run the affected test files, and then the whole suite unless it is slow."""
        impact = await run_in_thread(lambda: Impact(ctx, changes))
        affected, timeout, partial = impact.list_affected_tests(), ctx.settings.verify_timeout, None
        is_subset = 0 < len(affected) < len(impact.test_sources)
        if is_subset and (arguments := build_filter_arguments(command, affected)):
            report = await run_tests(ctx, command, timeout=timeout, is_sandboxed=ctx.sandboxed, arguments=arguments)
            verdict = await self._judge_report(ctx, command, changes, impact, report, arguments)
            if verdict.event.status == "failed":
                return verdict
            if verdict.event.status == "passed":
                scope = f"Only {format_count(len(affected), 'affected test file')} ran, because the suite is slow."
                partial = Verdict(replace(verdict.event, text=f"{verdict.event.text} {scope}"))
                timeout = min(timeout, SLOW_SUITE_SECONDS)
        if partial and self._is_suite_slow:
            return partial
        report = await run_tests(ctx, command, timeout=timeout, is_sandboxed=ctx.sandboxed)
        if partial and report.exit_code is None:
            self._is_suite_slow = True
            return partial
        return await self._judge_report(ctx, command, changes, impact, report, ())

    async def _judge_report(
        self,
        ctx: ToolContext,
        command: TestCommand,
        changes: Sequence[ChangedFile],
        impact: Impact,
        report: TestReport,
        arguments: Sequence[str],
    ) -> Verdict:
        if report.has_passed:
            return Verdict(self._build_event("passed", command))
        if report.exit_code == NO_TESTS_EXIT_CODE and command.framework in ("pytest", "unittest"):
            was_failing = self._has_failed and not arguments  # Deleting a failing test does not clear its failure.
            return Verdict(self._build_event("failed" if was_failing else "skipped", command, "found no tests"))
        failures = report.failures
        if self._must_resolve:
            required = [each for each in failures if any(name in each.test_id for name in self._required_names)]
            if not changes:  # The model has had its chance, so it gets no feedback.
                return Verdict(self._build_failure(command, report, required or failures).event)
            self._counted_ids.update(each.test_id for each in required)
        self._counted_ids.update(each.test_id for each in failures if impact.is_related(each))
        if failures and all(each.test_id in self._counted_ids for each in failures):
            return self._build_failure(command, report, failures)
        if arguments not in self._baselines:
            self._baselines[arguments] = await run_baseline(ctx, command, changes, arguments)
        baseline = self._baselines[arguments]
        if not baseline or baseline.has_passed:
            return self._build_failure(command, report, failures)
        if not failures or report.exit_code is None:
            is_unchanged = baseline.exit_code == report.exit_code and len(baseline.failures) >= len(failures)
            is_unchanged &= bool(failures) or not baseline.failures
            if is_unchanged and not (self._has_failed or self._must_resolve) and not impact.is_mentioned(report.output):
                return Verdict(self._build_event("skipped", command, f"{_describe_exit(report)} before this turn too"))
            return self._build_failure(command, report, failures)
        earlier_ids = {each.test_id for each in baseline.failures} - self._counted_ids
        if new_failures := [each for each in failures if each.test_id not in earlier_ids]:
            return self._build_failure(command, report, new_failures)
        names = _join_names([each.test_id for each in failures])
        return Verdict(self._build_event("passed", command, f"has no new failure. Already failing: {names}"))

    def _build_failure(self, command: TestCommand, report: TestReport, failures: Sequence[Failure]) -> Verdict:
        detail = f"fails {_join_names([each.test_id for each in failures])}" if failures else _describe_exit(report)
        event = self._build_event("failed", command, detail)
        output = redact_credentials(replace_surrogates(report.output), self._ctx.settings.secrets)
        parts = [f"The work is not finished: `{command.text}` {detail}."]
        parts.append(format_failures(failures, output, MAX_FEEDBACK_CHARS))
        with suppress(OSError):
            parts.append(f"The whole output is in {save_output(self._ctx, output)}.")
        parts.append("Fix the cause. Change a test only if the request makes it wrong.")
        return Verdict(event, redact_credentials("\n\n".join(filter(None, parts)), self._ctx.settings.secrets))

    def _build_event(
        self, status: Literal["passed", "failed", "skipped"], command: TestCommand, detail: str = ""
    ) -> VerificationFinished:
        text = " ".join(f"Verification {status}: `{command.text}` {detail}".split()).rstrip(".") + "."
        text = redact_credentials(replace_surrogates(text), self._ctx.settings.secrets)
        level: Literal["info", "warning"] = "info" if status == "passed" else "warning"
        return VerificationFinished(text, level, status=status, command=command.text)


def _describe_exit(report: TestReport) -> str:
    return "timed out" if report.exit_code is None else f"exited with {report.exit_code}"


def _describe_obstacle(error: Exception) -> str:
    if not isinstance(error, PermissionDeniedError):
        return f"could not run: {describe_error(error)}"
    options = " ".join(f"--allow {shlex.quote(rule)}" for rule in error.rules)
    return f"was refused. To allow it: {options}" if options else "was refused"


def _join_names(names: Sequence[str]) -> str:
    return join_names(names, MAX_LISTED_NAMES)
