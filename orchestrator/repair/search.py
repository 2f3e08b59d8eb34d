"""Test candidates until one passes."""

from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.editing.syntax_check import find_new_syntax_error
from orchestrator.repair.harness import Harness
from orchestrator.repair.targets import RepairError, Target
from orchestrator.retrieval.definitions import Definition, read_source

EXTRA_ATTEMPT_COUNT = 4
"""Attempts to improve on a candidate that fails only preferred examples."""


class Fix(Struct, frozen=True):
    definition: Definition
    old_text: str
    new_text: str
    """The whole file's."""
    evidence: str


class CandidateSearch:
    def __init__(self, harness: Harness, targets: Sequence[Target], report_progress: Callable[[str], None]) -> None:
        self._harness, self._targets, self._report_progress = harness, targets, report_progress
        self._originals = {each.definition.path: read_source(harness.root, each.definition.path) for each in targets}
        self._seen_hashes = set(map(_hash_code, self._originals.values()))
        self._attempt_count = self._last_attempt = 0

    async def find_fix(self, max_attempts: int, drafts: Sequence[str]) -> Fix:
        """`drafts` are texts in which the model may have written a fix already. Raises RepairError if none passes."""
        fallback, self._last_attempt = None, max_attempts
        async for target, text in self._iterate_candidates(max_attempts, drafts):
            if (verdict := await self._test_candidate(target, text)) == "failed":
                continue
            fix = Fix(target.definition, self._originals[target.definition.path], text, target.evidence)
            if verdict == "passed":
                return fix
            if not fallback:
                fallback = replace(fix, evidence=f"{fix.evidence} (an example in its documentation does not)")
                self._last_attempt = min(self._attempt_count + EXTRA_ATTEMPT_COUNT, max_attempts)
        if fallback:
            return fallback
        names = ", ".join(target.definition.name for target in self._targets)
        raise RepairError(f"no candidate for {names} passed in {max_attempts} attempts")

    async def _iterate_candidates(self, max_attempts: int, drafts: Sequence[str]) -> AsyncIterator[tuple[Target, str]]:
        for target in self._targets:
            for text in target.sampler.extract_files(drafts):
                yield target, text
        schedule = [*self._targets, self._targets[0]]  # The likeliest gets twice the attempts of each other one.
        while self._attempt_count < self._last_attempt:
            target = schedule[self._attempt_count % len(schedule)]
            self._attempt_count += 1
            location = f"{target.definition.name} in {target.definition.path}"
            self._report_progress(f"Repairing {location}: attempt {self._attempt_count} of {max_attempts}.")
            async for text in target.sampler.sample_files():
                yield target, text

    async def _test_candidate(self, target: Target, text: str) -> Literal["passed", "partial", "failed"]:
        """Return "partial" if only `target.preferred_examples` fail."""
        path, is_duplicate = target.definition.path, _hash_code(text) in self._seen_hashes
        self._seen_hashes.add(_hash_code(text))
        before, after = (each.encode(errors="surrogateescape") for each in (self._originals[path], text))
        if is_duplicate or find_new_syntax_error(PurePath(path), before, after):
            return "failed"
        with self._harness.substitute_file(path, text):
            failing = await self._harness.find_failing_examples(path, [*target.examples, *target.preferred_examples])
            if failing is None or failing & set(target.examples) or not await self._harness.is_fixed(target.failures):
                return "failed"
        return "partial" if failing else "passed"


def _hash_code(code: str) -> int:
    lines = (line.rstrip() for line in code.splitlines())
    return hash(tuple(line for line in lines if line and not line.lstrip().startswith(("#", "//"))))
