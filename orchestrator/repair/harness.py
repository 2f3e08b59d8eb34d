"""Run tests and examples on versions of a file, in a scratch copy of the workspace."""

import json
import os
import re
import shlex
import shutil
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from orchestrator.repair.editor import get_language
from orchestrator.repair.examples import Example
from orchestrator.repair.localization import Coverage
from orchestrator.repair.mutations import Mutant
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.reports import Failure, TestReport
from orchestrator.verification.scratch import ScratchCopy
from orchestrator.workspace.text import TextFile

MIN_TIMEOUT_SECONDS = 3
MAX_SELECTED_TESTS = 10
MUTANT_SEARCH_SECONDS = 6
EXAMPLE_LANGUAGES = ("python", "javascript", "typescript")
_PROBE_MODULE, _MUTANT_PROBE_MODULE = "_orchestrator_probe", "_orchestrator_mutant_probe"
_JAVASCRIPT_PROBE = """
;import("node:util").then(async ({ isDeepStrictEqual }) => {
  console.log("\\nEXAMPLES STARTED")
  for (const [index, [actual, expected]] of [%s].entries()) {
    try {
      const value = await actual()
      if (value === expected() || isDeepStrictEqual(value, expected())) console.log(`\\nEXAMPLE ${index} HOLDS`)
    } catch {}
  }
  process.exit()
})
"""


class Harness:
    def __init__(
        self, scratch: ScratchCopy, command: TestCommand | None, authorize: Callable[[str], Awaitable[bool]]
    ) -> None:
        """`authorize` gets the first command, and returns whether all commands must use the sandbox."""
        self.root, self.command, self.baseline = scratch.root, command, TestReport(0, "")
        self._scratch, self._authorize = scratch, authorize
        self._is_sandboxed: bool | None = None
        self._timeout: float = MIN_TIMEOUT_SECONDS
        shutil.copy(Path(__file__).with_name("probe.py"), self.root / f"{_PROBE_MODULE}.py")

    async def run_baseline(self, timeout: float) -> Coverage:
        """Run all tests on the unchanged files. The coverage is empty except under pytest."""
        coverage, coverage_file = Coverage(), self.root / f"{_PROBE_MODULE}.jsonl"
        if not self.command:
            return coverage
        variables = {"PYTEST_PLUGINS": _PROBE_MODULE, "ORCHESTRATOR_COVERAGE_FILE": str(coverage_file)}
        is_sandboxed, start_time = await self._authorize_once(self.command), time.monotonic()
        self.baseline = await self._scratch.run_tests(
            self.command, timeout=timeout, is_sandboxed=is_sandboxed, variables=variables
        )
        self._timeout = MIN_TIMEOUT_SECONDS + 3 * (time.monotonic() - start_time)
        with suppress(OSError, ValueError):
            for passed_counts, lines_by_failure in map(json.loads, coverage_file.read_text().splitlines()):
                coverage.passed_counts.update(passed_counts)
                coverage.lines_by_failure.update(lines_by_failure)
        return coverage

    @contextmanager
    def substitute_file(self, path: str, text: str) -> Iterator[None]:
        file = self.root / path
        original = file.read_bytes()
        try:
            file.write_bytes(TextFile(original, path).encode_text(text))
            yield
        finally:
            file.write_bytes(original)

    async def find_failing_examples(self, path: str, examples: Sequence[Example]) -> set[Example] | None:
        """Return None if the module at `path` cannot be loaded."""
        if not examples:
            return set()
        run_examples = self._run_python_examples if get_language(path) == "python" else self._run_javascript_examples
        output = (await run_examples(path, examples)).output
        if "EXAMPLES STARTED" not in output:
            return None
        return {each for index, each in enumerate(examples) if f"EXAMPLE {index} HOLDS" not in output}

    async def is_fixed(self, failures: Sequence[Failure]) -> bool:
        """Return whether `failures` are resolved and no other test has begun to fail."""
        if not self.command:
            return True
        test_ids = [failure.test_id for failure in failures]
        if self.command.framework == "pytest" and test_ids and all("::" in each for each in test_ids):
            # An expression selects the tests, because operands would add to those in the command.
            names = dict.fromkeys(re.split(r"\W", each.partition("[")[0])[-1] for each in test_ids[:MAX_SELECTED_TESTS])
            files = dict.fromkeys(each.partition("::")[0] for each in test_ids[:MAX_SELECTED_TESTS])
            selected = await self._run_command(self.command, ["-x", "-k", " or ".join(names), *files])
            if selected.exit_code is None or any(each.test_id in test_ids for each in selected.failures):
                return False
        report = await self._run_command(self.command, [])
        tolerated = {failure.test_id for failure in self.baseline.failures} - set(test_ids)
        if report.has_passed or (
            not self.baseline.failures and not test_ids and report.exit_code == self.baseline.exit_code
        ):
            return True
        return bool(report.failures) and all(failure.test_id in tolerated for failure in report.failures)

    @property
    def can_test_mutants(self) -> bool:
        return bool(self.command and self.command.framework == "pytest" and hasattr(os, "fork"))

    async def find_passing_mutant(self, failures_by_mutant: Mapping[Mutant, Sequence[Failure]]) -> Mutant | None:
        """Return the first mutant that resolves its failures and breaks no other test, if one is found in time."""
        if not (self.command and failures_by_mutant):
            return None
        mutants = [
            (each.path, each.line_number, each.line, [failure.test_id for failure in failures[:MAX_SELECTED_TESTS]])
            for each, failures in failures_by_mutant.items()
        ]
        shutil.copy(Path(__file__).with_name("mutant_probe.py"), self.root / f"{_MUTANT_PROBE_MODULE}.py")
        job = {"mutants": mutants, "seconds": MUTANT_SEARCH_SECONDS}
        job_file = self.root / f"{_MUTANT_PROBE_MODULE}.json"
        job_file.write_text(json.dumps(job | {"failing_ids": [each.test_id for each in self.baseline.failures]}))
        report = await self._scratch.run_tests(
            self.command,
            timeout=2 * MUTANT_SEARCH_SECONDS,
            is_sandboxed=await self._authorize_once(self.command) or self._scratch.has_sandbox,
            variables={"PYTEST_PLUGINS": _MUTANT_PROBE_MODULE, "ORCHESTRATOR_MUTANTS_FILE": str(job_file)},
        )
        return next(
            (each for index, each in enumerate(failures_by_mutant) if f"MUTANT {index} PASSES" in report.output), None
        )

    async def _run_python_examples(self, path: str, examples: Sequence[Example]) -> TestReport:
        module = ".".join(PurePosixPath(path.removeprefix("src/")).with_suffix("").parts).removesuffix(".__init__")
        program = shlex.split(self.command.text)[0] if self.command else ""
        python = program if "python" in PurePosixPath(program).name else "python3"
        arguments = [f"{_PROBE_MODULE}.py", json.dumps([module, examples])]
        return await self._run_command(TestCommand(shlex.quote(python), "other"), arguments)

    async def _run_javascript_examples(self, path: str, examples: Sequence[Example]) -> TestReport:
        """Import a copy of the module with the examples appended, so that they also see what it does not export."""
        file = self.root / path
        probe = file.with_stem(_PROBE_MODULE)
        pairs = ", ".join(f"[() => ({each.expression}), () => ({each.expected})]" for each in examples)
        probe.write_bytes(file.read_bytes() + (_JAVASCRIPT_PROBE % pairs).encode(errors="replace"))
        options = []
        if get_language(path) == "typescript":
            has_tsx = (self.root / "node_modules/tsx").exists()
            options = ["--import=tsx"] if has_tsx else ["--experimental-strip-types"]
        try:
            script = f"import({json.dumps(probe.as_uri())})"
            return await self._run_command(TestCommand("node", "other"), [*options, "--eval", script])
        finally:
            probe.unlink()

    async def _run_command(self, command: TestCommand, arguments: Sequence[str]) -> TestReport:
        is_sandboxed = await self._authorize_once(self.command or command)
        return await self._scratch.run_tests(
            command, timeout=self._timeout, is_sandboxed=is_sandboxed, arguments=arguments
        )

    async def _authorize_once(self, command: TestCommand) -> bool:
        if self._is_sandboxed is None:
            self._is_sandboxed = await self._authorize(command.text)
        return self._is_sandboxed
