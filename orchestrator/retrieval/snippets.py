"""Extract the most relevant snippet from a matching file."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, repeat

from msgspec import Struct

from orchestrator.retrieval.symbols import Symbol
from orchestrator.retrieval.tokenizer import normalize_identifier
from orchestrator.workspace.text import escape_filename

MAX_SNIPPET_LINES = 20
MAX_TOP_SNIPPET_LINES = 40
MAX_LINE_CHARS = 200
MAX_OCCURRENCES = 60
_NO_SYMBOL = -1


class SearchHit(Struct, frozen=True):
    path: str
    start_line: int
    end_line: int
    symbol: str | None
    score: float
    snippet: str

    @property
    def location(self) -> str:
        return f"{escape_filename(self.path)}:{self.start_line} {self.symbol or ''}".rstrip()


class Passage(Struct, frozen=True):
    """The range of lines that best matches a query."""

    first: int
    last: int
    symbol: str | None
    is_named: bool = False
    """Whether the query is this definition's name, so that the code after it is irrelevant."""


def find_passage(
    text: str, symbols: list[Symbol], word_weights: Mapping[str, float], names: set[str], nearest: Symbol | None
) -> Passage:
    """Return the best-scoring symbol or window of lines in `text`.

    `word_weights` maps stems to IDF weights, `names` contains the query's normalized identifiers, and `nearest` is the
    definition that vector search found.
    """
    needle_weights = {_get_needle(word): weight for word, weight in word_weights.items()}
    symbol_names = normalize_identifier("\0".join([symbol.name for symbol in symbols])).split("\0")[: len(symbols)]
    named = [index for index, name in enumerate(symbol_names) if name in names]
    for symbol in map(symbols.__getitem__, named):
        if all(needle in symbol.name.lower() for needle in needle_weights):
            return Passage(symbol.start, symbol.end, symbol.name, is_named=True)
    if nearest:
        return Passage(nearest.start, nearest.end, nearest.name)
    lines, starts = _find_needle_lines(text.lower(), needle_weights), [symbol.start for symbol in symbols]
    owners = {needle: _find_innermost_symbols(symbols, starts, numbers) for needle, numbers in lines.items()}
    scores = dict.fromkeys(named, 0.0) | _score_groups(owners, needle_weights)
    scores.pop(_NO_SYMBOL, None)
    if not scores:
        return Passage(_find_densest_window(lines, needle_weights, 1), text.count("\n", 0, -1) + 1, None)
    for index, body_score in scores.items():
        symbol, name, name_score = symbols[index], symbol_names[index], 0.0
        for needle, weight in needle_weights.items():
            if needle in name:
                name_score += weight
        body_score /= math.log(symbol.end - symbol.start + 20, 20)
        scores[index] = body_score + (2 * name_score + 1 if name in names else name_score)
    best = symbols[best_index := max(sorted(scores), key=scores.__getitem__)]
    if best_index in named or best.end - best.start < MAX_SNIPPET_LINES:
        return Passage(best.start, best.end, best.name)
    own_lines = {
        needle: [number for number, index in zip(lines[needle], indexes, strict=True) if index == best_index]
        for needle, indexes in owners.items()
    }
    return Passage(_find_densest_window(own_lines, needle_weights, best.start), best.end, best.name)


def build_hit(path: str, score: float, text: str, passage: Passage, top_hit: SearchHit | None) -> SearchHit:
    """Cut the snippet. The top hit continues past its passage, and no other hit is longer than it."""
    if top_hit:
        last = min(passage.last, passage.first + min(MAX_SNIPPET_LINES - 1, top_hit.end_line - top_hit.start_line))
    else:
        last = passage.first + MAX_TOP_SNIPPET_LINES - 1
        last = min(last, passage.last) if passage.is_named else last
    lines = text.split("\n", last)[passage.first - 1 : last]
    snippet = "\n".join(line[:MAX_LINE_CHARS].rstrip() for line in lines).rstrip()
    return SearchHit(path, passage.first, passage.first + snippet.count("\n"), passage.symbol, round(score, 3), snippet)


def _get_needle(stem: str) -> str:
    """Return the substring that finds `stem` in text: `queri` is found by `quer`."""
    return stem.removesuffix("i") if len(stem) > 4 else stem


def _find_needle_lines(lowered: str, needles: Iterable[str]) -> dict[str, list[int]]:
    """Return the line numbers of each needle's first occurrences. No step runs Python code per occurrence."""
    offsets = {}
    for needle in needles:
        if gaps := lowered.split(needle, MAX_OCCURRENCES)[:-1]:
            offsets[needle] = list(accumulate(map(len(needle).__add__, map(len, gaps))))
    ordered = sorted(chain(*offsets.values()))
    newline_counts = map(lowered.count, repeat("\n"), [0, *ordered], ordered)
    line_by_offset = dict(zip([-1, *ordered], accumulate(newline_counts, initial=1), strict=True))
    return {needle: list(map(line_by_offset.__getitem__, each)) for needle, each in offsets.items()}


def _find_innermost_symbols(symbols: list[Symbol], starts: list[int], line_numbers: list[int]) -> list[int]:
    """Return the index of the innermost symbol that contains each line, or _NO_SYMBOL."""
    indexes = []
    for number in line_numbers:
        index = bisect_right(starts, number) - 1
        while index != _NO_SYMBOL and symbols[index].end < number:
            index = index - 1 if symbols[index].depth else _NO_SYMBOL
        indexes.append(index)
    return indexes


def _score_groups(groups: Mapping[str, list[int]], needle_weights: Mapping[str, float]) -> dict[int, float]:
    """Score each group of lines. `groups` has, for each needle, the group of each of its occurrences."""
    scores: dict[int, float] = {}
    for needle, occurrences in groups.items():
        for group in set(occurrences):
            count = occurrences.count(group)
            scores[group] = scores.get(group, 0) + needle_weights[needle] * count / (count + 0.5)
    return scores


def _find_densest_window(lines: Mapping[str, list[int]], needle_weights: Mapping[str, float], first: int) -> int:
    """Return the first line of the highest-scoring window. Windows overlap by half, and ties go to the earliest."""
    step = MAX_SNIPPET_LINES // 2
    windows = {}
    for needle, numbers in lines.items():
        halves = [(number - first) // step for number in numbers]
        windows[needle] = halves + [half - 1 for half in halves if half]
    scores = _score_groups(windows, needle_weights)
    return first + step * max(sorted(scores), key=scores.__getitem__, default=0)
