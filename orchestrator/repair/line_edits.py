"""Correct one line of code where the model's prediction of it differs.

A small model that is shown a faulty line copies it. One that sees only the code before the fault often writes what the
author meant.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from difflib import SequenceMatcher

MAX_PREDICTIONS_PER_LINE = 5
MAX_HUNK_TOKENS = 3
MIN_LINE_SIMILARITY = 0.35
_TOKEN = re.compile(r"\s*(?:\w+|[-+*/%<>=!&|^]+|\S)")


def is_editable_line(line: str) -> bool:
    """Return whether `line` holds more than a comment, a keyword or punctuation."""
    return bool(re.match(r"\s*(?!#|//|/?\*)\S.*[\w)\]].*\W.*[\w)\]]", line))


async def iterate_line_edits(
    line: str, predict: Callable[[str], Awaitable[str]], round_index: int = 0
) -> AsyncIterator[str]:
    """Yield versions of `line`. `predict` continues a prefix of it, which moves past each difference in turn.

    Each round starts with a different prefix.
    """
    tokens: list[str] = _TOKEN.findall(line)
    # A prefix that ends inside a run of punctuation would split one of the model's tokens.
    ends = [end for end in range(1, len(tokens)) if tokens[end - 1][-1].isalnum() or tokens[end][0].isspace()]
    known_count = ends[round_index % len(ends)] if ends else len(tokens)
    for _ in range(MAX_PREDICTIONS_PER_LINE):
        if known_count >= len(tokens):
            return
        prefix = "".join(tokens[:known_count])
        predicted: list[str] = _TOKEN.findall(prefix + (await predict(prefix)).partition("\n")[0])
        pairs = enumerate(zip(tokens, [*predicted, ""], strict=False))
        index = next((index for index, (old, new) in pairs if old.strip() != new.strip()), len(tokens))
        for edited in _iterate_edits(tokens, predicted, index):
            yield "".join(edited)
        known_count = next(
            (end for end in ends if end > max(index, known_count) and tokens[end][0].isspace()), len(tokens)
        )


def _iterate_edits(old: list[str], new: list[str], index: int) -> Iterator[list[str]]:
    """Yield `old` with ever more of `new` in it, starting from `index`, at which they first differ."""
    if index < min(len(old), len(new)) and _classify_token(old[index]) == _classify_token(new[index]):
        yield [*old[:index], new[index], *old[index + 1 :]]
    matcher = SequenceMatcher(None, [each.strip() for each in old], [each.strip() for each in new], autojunk=False)
    if hunk := next((each for each in matcher.get_opcodes() if each[0] != "equal"), None):
        _, old_start, old_end, new_start, new_end = hunk
        if max(old_end - old_start, new_end - new_start) <= MAX_HUNK_TOKENS:
            yield [*old[:old_start], *new[new_start:new_end], *old[old_end:]]
        if matcher.ratio() >= MIN_LINE_SIMILARITY:
            yield new


def _classify_token(token: str) -> str:
    token = token.strip()
    if token in ("and", "or", "is", "in") or token[0] in "-+*/%<>=!&|^":
        return "operator"
    return "operand" if token[0].isalnum() or token[0] == "_" else token
