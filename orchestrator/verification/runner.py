"""Run a test command that the gate has already allowed."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError

from msgspec.structs import replace

from orchestrator.permissions.sandbox_policy import build_sandbox_limits
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.tools.context import ToolContext
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.reports import TestReport, parse_console_output, parse_junit_report
from orchestrator.workspace.platform import get_shell_command

MAX_OUTPUT_CHARS = 50_000


async def run_tests(
    ctx: ToolContext,
    command: TestCommand,
    *,
    timeout: float,
    is_sandboxed: bool,
    directory: Path | None = None,
    arguments: Sequence[str] = (),
    variables: Mapping[str, str] = {},
    max_memory_mb: int | None = None,
) -> TestReport:
    """Run `command` with extra `arguments` in `directory`, by default the workspace. It may be a copy of that."""
    directory = directory or ctx.workspace.root
    scratch = ctx.processes.spill_directory / f"tests-{os.urandom(4).hex()}"
    scratch.mkdir(mode=0o700, parents=True)
    report_path = scratch / "report.xml"
    # An edit that keeps a file's size within one second would otherwise run stale bytecode.
    environment = {"CI": "1", "PYTHONDONTWRITEBYTECODE": "1", **variables}
    if command.framework == "pytest":
        options = [f"--junitxml={report_path}", "-o", "junit_family=xunit1", "-o", f"cache_dir={scratch}", "--tb=short"]
        options += ["--continue-on-collection-errors", "--maxfail=0"]  # An earlier failure must not hide a new one.
        inherited = environment.get("PYTEST_ADDOPTS") or ctx.processes.environment.get("PYTEST_ADDOPTS", "")
        environment["PYTEST_ADDOPTS"] = f"{shlex.join(options)} {inherited}"
    if command.text == "cargo test":  # Otherwise it stops at the first failing test binary.
        arguments = ["--no-fail-fast", *arguments]
    text = " ".join([command.text, *map(shlex.quote, arguments)])
    if max_memory_mb:
        text = f"ulimit -d {max_memory_mb * 1024} 2>/dev/null\n{text}"
    limits = build_sandbox_limits(ctx.workspace, ctx.settings)
    limits = replace(limits, writable=(*limits.writable, *{scratch, directory} - {ctx.workspace.root}))
    argv = [*get_shell_command(), text]
    try:
        process = await ctx.processes.start(
            argv, directory, sandboxed=is_sandboxed, limits=limits, variables=environment
        )
        has_exited = await process.wait_or_stop(timeout)
        output = process.output.take(MAX_OUTPUT_CHARS)
        failures = parse_console_output(output, command.framework) if process.exit_code else ()
        with suppress(OSError, ParseError):
            failures = parse_junit_report(report_path)
        # Once a text is truncated, a credential in it may no longer be recognized.
        failures = tuple(replace(each, text=redact_credentials(each.text, ctx.settings.secrets)) for each in failures)
        return TestReport(process.exit_code if has_exited else None, output, failures)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
