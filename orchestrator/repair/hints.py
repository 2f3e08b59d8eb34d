"""Find a mutant that passes the tests. It localizes a fault better than coverage does, and guides the model."""

from collections.abc import Sequence

from orchestrator.repair.editor import DefinitionEditor
from orchestrator.repair.harness import Harness
from orchestrator.repair.localization import Suspect
from orchestrator.repair.mutations import Mutant, list_mutants
from orchestrator.retrieval.definitions import Definition, read_source
from orchestrator.verification.reports import Failure
from orchestrator.workspace.threads import run_in_thread

MAX_MUTATED_FUNCTIONS = 8


class HintFinder:
    """Remembers its last result, since repair usually follows the diagnosis of the same code."""

    def __init__(self) -> None:
        self._key: list[tuple[Definition, list[str]]] = []
        self._hint: Mutant | None = None

    async def find_hint(self, harness: Harness, suspects: Sequence[Suspect]) -> Mutant | None:
        suspects = suspects[:MAX_MUTATED_FUNCTIONS] if harness.can_test_mutants else []
        key = [(each.definition, [failure.test_id for failure in each.failures]) for each in suspects]
        if key != self._key:
            failures_by_mutant = await run_in_thread(lambda: _rank_mutants(harness, suspects))
            self._key, self._hint = key, await harness.find_passing_mutant(failures_by_mutant)
        return self._hint


def _rank_mutants(harness: Harness, suspects: Sequence[Suspect]) -> dict[Mutant, list[Failure]]:
    """Return the mutants of the lines that failing tests run, the likeliest first, with the failures to resolve."""
    ranked = []
    for suspect in suspects:
        editor = DefinitionEditor(suspect.definition, read_source(harness.root, suspect.definition.path))
        if editor.language == "python" and suspect.failures and not editor.is_stub:
            ranked += [
                ((mutant.tier, -score), mutant, list(suspect.failures))
                for mutant in list_mutants(suspect.definition, editor.file_text)
                if mutant.line_number >= editor.body_start_line
                and (score := suspect.line_scores.get(mutant.line_number))
            ]
    return {mutant: failures for _, mutant, failures in sorted(ranked, key=lambda each: each[0])}
