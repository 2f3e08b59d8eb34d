"""Decide which definitions to change, and what a candidate for each must satisfy."""

import re
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import truncate_middle
from orchestrator.repair.diagnosis import MAX_PROBLEM_CHARS, describe_failure, format_diagnosis
from orchestrator.repair.editor import DefinitionEditor, get_language
from orchestrator.repair.examples import Example, list_examples, parse_reported_example
from orchestrator.repair.features import (
    FeatureSampler,
    create_function_slot,
    find_new_function_name,
    list_required_terms,
)
from orchestrator.repair.harness import EXAMPLE_LANGUAGES, Harness
from orchestrator.repair.hints import HintFinder
from orchestrator.repair.localization import Localizer, Suspect, list_words
from orchestrator.repair.model import TextModel
from orchestrator.repair.mutations import Mutant
from orchestrator.repair.sampling import FunctionSampler, Sampler
from orchestrator.retrieval.definitions import Definition, read_source
from orchestrator.retrieval.named_sources import find_named_files
from orchestrator.retrieval.names import is_generic_request
from orchestrator.verification.intent import asks_for_feature, asks_for_passing_tests, mentions_tests
from orchestrator.verification.reports import Failure
from orchestrator.workspace.threads import run_in_thread

BASELINE_TIMEOUT_SECONDS, DIAGNOSIS_TIMEOUT_SECONDS = 300, 15
MAX_TARGET_COUNT = 3
MIN_RELATIVE_SCORE = 0.75
MAX_FEATURE_SOURCE_CHARS = 6000


class RepairError(ToolError):
    """No fix was found. The message says why."""


class Target(Struct):
    definition: Definition
    sampler: Sampler
    evidence: str
    """What a passing candidate has been shown to do."""
    failures: Sequence[Failure] = ()
    examples: Sequence[Example] = ()
    preferred_examples: Sequence[Example] = ()
    """Documented examples that fail already. They may be wrong, so they are not required."""


class TargetFinder:
    def __init__(
        self,
        request: str,
        harness: Harness,
        localizer: Localizer,
        model: TextModel,
        search_paths: Callable[[str], Awaitable[list[str]]],
        hints: HintFinder,
    ) -> None:
        self._request, self._harness, self._localizer, self._model = request, harness, localizer, model
        self._search_paths, self._hints = search_paths, hints

    async def find_targets(self, *, allows_feature: bool) -> list[Target]:
        """Return the likeliest first. Raises RepairError if there is nothing against which to check a candidate."""
        suspects = await self._rank_suspects(BASELINE_TIMEOUT_SECONDS)
        is_feature = asks_for_feature(self._request) and not asks_for_passing_tests(self._request)
        named = await run_in_thread(lambda: self._localizer.find_named_definitions(self._request))
        if is_feature:
            if allows_feature and (target := await self._create_new_function_target(named)):
                return [target]
            suspects = [each for each in suspects if each.definition in named]
        elif not (mentions_tests(self._request) or is_generic_request(self._request)):
            suspects = [each for each in suspects if each.definition in named or self._is_mentioned(each)]
        suspects, hint = await self._select_suspects(suspects)
        targets = [target for each in suspects if (target := await self._create_bug_target(each, hint))]
        if not targets and is_feature and allows_feature:
            targets = await self._create_feature_targets(named)
        if targets:
            return targets
        if suspects:
            raise RepairError(f"no test or example reproduces a problem in {suspects[0].definition.name}")
        has_passed = self._harness.baseline.has_passed
        reason = "no test fails" if has_passed else "no failure points to a function that the request is about"
        reason = reason if self._harness.command else "no installed test command was found (set verify_command)"
        raise RepairError(f"{reason}, and the request names nothing that can be checked")

    async def has_failing_example(self) -> bool:
        """Return whether the request reports an example that does not hold. This runs no test."""
        for definition in await run_in_thread(lambda: self._localizer.find_named_definitions(self._request)):
            example = parse_reported_example(self._request, definition.name)
            is_runnable = _can_run_examples(self._create_editor(definition))
            if example and is_runnable and await self._harness.find_failing_examples(definition.path, [example]):
                return True
        return False

    async def diagnose_failures(self) -> str:
        """Return the failing tests and their likeliest cause, or "". This runs only the test command."""
        suspects = await self._rank_suspects(DIAGNOSIS_TIMEOUT_SECONDS)
        suspects, hint = await self._select_suspects([each for each in suspects if each.failures])
        if not (suspects and (command := self._harness.command)):
            return ""
        return format_diagnosis(command.text, self._harness.baseline, suspects[0], self._localizer, hint)

    async def _rank_suspects(self, timeout: float) -> list[Suspect]:
        coverage = await self._harness.run_baseline(timeout)
        baseline = self._harness.baseline
        if baseline.exit_code is None:
            raise RepairError("the tests timed out before any change")
        # A compiler error, or an unknown framework, gives no list of failures.
        failures = baseline.failures or (() if baseline.has_passed else (Failure("", baseline.output),))
        return await run_in_thread(lambda: self._localizer.rank_suspects(failures, coverage, self._request))

    async def _select_suspects(self, suspects: Sequence[Suspect]) -> tuple[list[Suspect], Mutant | None]:
        """Return the likeliest suspects, and a hint for the first if there is one."""
        hint = await self._hints.find_hint(self._harness, suspects)
        hinted = [each for each in suspects if hint and hint.is_in(each.definition)][:1]
        likeliest = [each for each in suspects if each.score >= MIN_RELATIVE_SCORE * suspects[0].score]
        return [*hinted, *(each for each in likeliest if each not in hinted)][:MAX_TARGET_COUNT], hint

    async def _create_bug_target(self, suspect: Suspect, hint: Mutant | None) -> Target | None:
        definition, failures = suspect.definition, list(suspect.failures)
        editor = self._create_editor(definition)
        documented, reported = [], None
        if _can_run_examples(editor):
            documented = list_examples(editor.documentation, definition.name)
            reported = parse_reported_example(self._request, definition.name)
            if not (reported or failures or editor.is_stub) and f"{definition.name}(" in self._request:
                reported = await self._request_example(definition.name)
        failing = await self._harness.find_failing_examples(definition.path, [*filter(None, [reported]), *documented])
        if failing is None:
            documented, failing = [], set()
        examples = [each for each in documented if each not in failing]
        preferred = [each for each in documented if each in failing]
        if reported and reported in failing:
            problem, evidence = f"`{reported.expression}` must return `{reported.expected}`.", f"`{reported}` now holds"
            examples.append(reported)
        elif failures:
            problem, evidence = describe_failure(failures[0], self._localizer), "the tests that failed on it now pass"
        elif editor.is_stub:
            problem, evidence = self._request, "its documented examples hold" if documented else "no test covers it"
            examples, preferred = documented, []
        elif preferred and not asks_for_feature(self._request):
            example = preferred.pop(0)
            problem, evidence = f"`{example.expression}` must return `{example.expected}`.", f"`{example}` now holds"
            examples.append(example)
        else:
            return None
        sampler = FunctionSampler(
            self._model,
            editor,
            truncate_middle(problem, MAX_PROBLEM_CHARS),
            line_scores=suspect.line_scores,
            is_weakly_checked=not failures,
            hint=hint if hint and hint.is_in(definition) else None,
        )
        return Target(definition, sampler, evidence, failures, examples, preferred)

    async def _create_new_function_target(self, named: Sequence[Definition]) -> Target | None:
        name = find_new_function_name(self._request)
        if not name or any(each.name == name for each in named):
            return None
        paths = [*find_named_files(self._harness.root, self._request), *(each.path for each in named)]
        paths = [each for each in paths or await self._search_paths(self._request) if self._localizer.is_editable(each)]
        if not paths or get_language(paths[0]) not in EXAMPLE_LANGUAGES:
            return None
        if re.search(rf"\b{name}\b", text := read_source(self._harness.root, paths[0])):
            return None
        editor = create_function_slot(paths[0], name, text)
        return self._create_feature_target(editor, [], list_examples(self._request, name))

    async def _create_feature_targets(self, named: Sequence[Definition]) -> list[Target]:
        definitions = [each for each in named if each.kind != "class"]
        if not definitions:
            paths = await self._search_paths(self._request)
            definitions = (await run_in_thread(lambda: self._localizer.search_definitions(self._request, paths)))[:1]
        # A request that names several definitions usually changes the first, in terms of the others.
        return [
            self._create_feature_target(self._create_editor(each), terms, [])
            for each in definitions[:1]
            if len(each.source) <= MAX_FEATURE_SOURCE_CHARS
            and (terms := list_required_terms(self._request, each.source))
        ]

    def _create_feature_target(self, editor: DefinitionEditor, terms: list[str], examples: list[Example]) -> Target:
        sampler = FeatureSampler(self._model, editor, self._request, terms)
        evidence = "the request's examples hold" if examples else "no test covers the change"
        return Target(editor.definition, sampler, evidence, examples=examples)

    def _is_mentioned(self, suspect: Suspect) -> bool:
        """Return whether the request shares a word with the names of `suspect` or of its failing tests."""
        names = [suspect.definition.name, *(each.test_id.rpartition("::")[2] for each in suspect.failures)]
        return bool(list_words(self._request) & list_words(" ".join(names)))

    def _create_editor(self, definition: Definition) -> DefinitionEditor:
        return DefinitionEditor(definition, read_source(self._harness.root, definition.path))

    async def _request_example(self, name: str) -> Example | None:
        task = f"{self._request}\n\nWrite one line that checks the behaviour asked for: assert {name}(...) == ..."
        examples = list_examples(await self._model.request_text(task), name)
        # An expected value that the request does not contain is the model's invention, unless it is a negation.
        values = {"True": "False", "False": "True", "true": "false", "false": "true"}
        return next((e for e in examples if values.get(e.expected, e.expected.strip("'\"")) in self._request), None)


def _can_run_examples(editor: DefinitionEditor) -> bool:
    return editor.language in EXAMPLE_LANGUAGES and editor.definition.kind == "function" and not editor.is_method
