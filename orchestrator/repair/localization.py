"""Rank the functions and lines that may cause a problem, by coverage, tracebacks, names and words."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from msgspec import Struct, field

from orchestrator.retrieval.definitions import (
    Definition,
    find_named_definitions,
    iterate_source_paths,
    list_definitions,
    read_source,
)
from orchestrator.retrieval.file_categories import is_test_path
from orchestrator.retrieval.tokenizer import build_word_analyzer, separate_words
from orchestrator.verification.reports import Failure

MAX_EXAMINED_FAILURES = 20
TRACEBACK_SCORE, NAME_SCORE, REQUEST_SCORE = 0.3, 0.2, 1.0
CALLEE_FACTOR = 0.8
AGE_PENALTY, MIN_AGE_WEIGHT = 0.1, 0.6
NAME_WORD_WEIGHT = 3
TEST_CONTEXT_LINES = 6
_LOCATION = re.compile(r'([\w./@+-]+\.\w+)(?::|", line )(\d+)')
_CONDITION = re.compile(r"([ \t]*)(?:if|elif|while|for)\b")
_get_analyzer = cache(build_word_analyzer)


class Coverage(Struct):
    """A line is written `path:number`."""

    passed_counts: Counter[str] = field(default_factory=Counter)
    """The number of passing tests that ran each line."""
    lines_by_failure: dict[str, dict[str, int]] = {}
    """The lines that each failing test ran, with the number of its own lines that ran after each."""


class Suspect(Struct):
    definition: Definition
    score: float = 0
    failures: dict[Failure, None] = {}
    """The failures that a fix of this function must resolve."""
    line_scores: dict[int, float] = {}


class Localizer:
    def __init__(self, root: Path, is_hidden: Callable[[Path], bool]) -> None:
        self._root, self._is_hidden = root, is_hidden
        self._list_definitions = cache(self._read_definitions)

    def rank_suspects(self, failures: Sequence[Failure], coverage: Coverage, request: str) -> list[Suspect]:
        """Return the likeliest function first."""
        suspects = self._score_by_coverage(failures, coverage)

        def add_score(function: Definition, score: float, failures: Iterable[Failure]) -> Suspect:
            suspect = suspects.setdefault(function, Suspect(function))
            suspect.score += score
            suspect.failures |= dict.fromkeys(failures)
            return suspect

        examined = failures[:MAX_EXAMINED_FAILURES]
        for failure in examined:
            for path, line in list(self._iterate_locations(failure.text))[-1:]:
                if function := self._find_function(path, line):
                    scores = add_score(function, TRACEBACK_SCORE / len(examined), [failure]).line_scores
                    scores[line] = scores.get(line, 0) + TRACEBACK_SCORE / len(examined)
            called = self._find_named_functions(f"{failure.test_id}\n{self.quote_test_lines(failure)}")
            for function in called or self._find_named_functions(self.quote_test_lines(failure, TEST_CONTEXT_LINES)):
                add_score(function, NAME_SCORE / len(examined), [failure])
        for function in self._find_named_functions(request):
            add_score(function, REQUEST_SCORE, ())
        if not coverage.lines_by_failure:  # Only coverage sees past the function that a test calls.
            for caller in [each for each in suspects.values() if each.failures]:
                for function in self._list_callees(caller.definition):
                    if function not in suspects:
                        add_score(function, CALLEE_FACTOR * caller.score, caller.failures)
        return sorted(
            suspects.values(), key=lambda each: (-each.score, each.definition.path, each.definition.start_line)
        )

    def find_named_definitions(self, text: str) -> list[Definition]:
        definitions = find_named_definitions(self._root, text, self._is_hidden)
        return [each for each in definitions if each in self._list_definitions(each.path)]

    def search_definitions(self, text: str, paths: Sequence[str]) -> list[Definition]:
        """Return the functions and constants in `paths` whose names share a word with `text`, the best match first."""
        words = list_words(text)
        definitions = [each for path in paths for each in self._list_definitions(path) if each.kind != "class"]
        matches = {each: words & list_words(each.source) for each in definitions}
        counts = Counter(word for each in matches.values() for word in each)
        scores = {
            each: sum((NAME_WORD_WEIGHT if word in name_words else 1) / counts[word] for word in matches[each])
            for each in definitions
            if (name_words := words & list_words(each.name))
        }
        return sorted(scores, key=lambda each: -scores[each])

    def is_editable(self, path: str) -> bool:
        return self._is_readable(path) and not is_test_path(path)

    def quote_test_lines(self, failure: Failure, line_count: int = 1) -> str:
        """Return the test code that ends at each line to which the failure's traceback points."""
        locations = dict.fromkeys(each for each in self._iterate_locations(failure.text) if self._is_test_line(*each))
        blocks = (read_source(self._root, path).split("\n")[:line][-line_count:] for path, line in locations)
        return "\n".join(line.strip() for block in blocks for line in block)

    def _score_by_coverage(self, failures: Sequence[Failure], coverage: Coverage) -> dict[Definition, Suspect]:
        """A function scores as its most suspicious line, by the Ochiai coefficient."""
        failures_by_line: dict[str, dict[Failure, float]] = {}
        for failure in failures:
            for location, age in coverage.lines_by_failure.get(failure.test_id, {}).items():
                # What ran only for earlier assertions has passed those.
                failures_by_line.setdefault(location, {})[failure] = max(1 - AGE_PENALTY * age, MIN_AGE_WEIGHT)
        suspects: dict[Definition, Suspect] = {}
        for location, failed in failures_by_line.items():
            path, _, line = location.rpartition(":")
            if function := self._find_function(path, int(line)):
                test_count = len(failed) + coverage.passed_counts[location]
                score = sum(failed.values()) / math.sqrt(len(failures) * test_count)
                suspect = suspects.setdefault(function, Suspect(function))
                suspect.score, suspect.line_scores[int(line)] = max(suspect.score, score), score
                suspect.failures |= dict.fromkeys(failed)
        for suspect in suspects.values():
            _raise_condition_scores(suspect)
        return suspects

    def _find_named_functions(self, text: str) -> list[Definition]:
        return [each for each in self.find_named_definitions(text) if each.kind == "function"]

    def _list_callees(self, caller: Definition) -> list[Definition]:
        names = set(re.findall(r"(\w+)\(", caller.source))
        return [each for each in self._list_definitions(caller.path) if each.kind == "function" and each.name in names]

    def _iterate_locations(self, text: str) -> Iterator[tuple[str, int]]:
        for name, line in _LOCATION.findall(text):
            path = name.rpartition(f"/{self._root.name}/")[2].removeprefix("./") if name.startswith("/") else name
            if path.endswith("_test.go"):  # It is relative to its package.
                path = next(
                    (each for each in iterate_source_paths(self._root) if f"/{each}".endswith(f"/{path}")), path
                )
            if not path.startswith(("/", "..")) and self._is_readable(path):
                yield path, int(line)

    def _find_function(self, path: str, line: int) -> Definition | None:
        functions = (each for each in self._list_definitions(path) if each.kind == "function")
        return next((each for each in functions if each.start_line <= line <= each.end_line), None)

    def _read_definitions(self, path: str) -> list[Definition]:
        definitions = list_definitions(path, read_source(self._root, path)) if self.is_editable(path) else []
        return [each for each in definitions if not self._is_test_line(path, each.start_line)]

    def _is_test_line(self, path: str, line: int) -> bool:
        """Rust's tests follow the code in the same file."""
        lines_before = read_source(self._root, path).split("\n")[:line] if path.endswith(".rs") else []
        return is_test_path(path) or any(each.strip() in ("#[cfg(test)]", "#[test]") for each in lines_before)

    def _is_readable(self, path: str) -> bool:
        file = self._root / path
        return file.is_file() and file.resolve() == file and not self._is_hidden(file)


def list_words(text: str) -> set[str]:
    """Return the stems of the words in `text`, including those inside identifiers."""
    return set(_get_analyzer().analyze(separate_words(text)))


def _raise_condition_scores(suspect: Suspect) -> None:
    """A wrong condition also runs in passing tests, so give it the score of the lines that it decides between."""
    lines = dict(enumerate(suspect.definition.source.split("\n"), suspect.definition.start_line))
    scores = dict(suspect.line_scores)
    for number, following in pairwise(sorted(scores)):
        if _CONDITION.match(lines[number]):
            suspect.line_scores[number] = max(scores[number], scores[following])
