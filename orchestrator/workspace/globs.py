"""Patterns in .gitignore syntax, compiled to match a path in a few microseconds."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress

POSIX_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "xdigit": "0-9a-fA-F",
    "space": r"\s",
    "blank": r" \t",
    "punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "graph": r"\x21-\x7e",
    "print": r"\x20-\x7e",
    "cntrl": r"\x00-\x1f\x7f",
}
_STAR = "[^/]*"


class PatternSet:
    """Patterns match an entry itself, never a directory's contents. Invalid patterns match nothing, as in git."""

    def __init__(self, lines: Iterable[str]) -> None:
        rules = [rule for line in lines if (rule := _parse_pattern(line))]
        self._results = [result for _, result, _, _ in rules]
        self._by_kind = {
            is_directory: [
                (on_path, *_combine_rules(selected))
                for on_path in (False, True)
                if (
                    selected := [
                        (rank, regex)
                        for rank, (regex, _, directories_only, anchored) in enumerate(rules)
                        if anchored == on_path and (is_directory or not directories_only)
                    ]
                )
            ]
            for is_directory in (False, True)
        }

    def match_path(self, path: str, is_directory: bool = False) -> bool | None:
        """Match a relative POSIX `path`. Return True, False if the last match is a `!` pattern, or None if no match."""
        rank = -1
        for on_path, regex, ranks in self._by_kind[is_directory]:
            if match := regex.fullmatch(path, 0 if on_path else path.rfind("/") + 1):
                rank = max(rank, ranks[match.lastindex or 0])
        return self._results[rank] if rank >= 0 else None


def compile_glob(pattern: str) -> PatternSet:
    """Compile a glob with braces: `*.{js,ts}` matches names at any depth, and `src/**/*.py` matches whole paths.

    Brackets match both as a character class and literally, as in `app/[id]/page.tsx`.
    """
    pending = [pattern.strip().removeprefix("./")]
    expanded: list[str] = []
    while pending and len(expanded) < 100:
        glob = pending.pop()
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob):
            pending += [glob[: braces.start()] + each + glob[braces.end() :] for each in braces[1].split(",")]
        else:
            escaped = f"\\{glob}" if glob.startswith(("#", "!")) else glob
            escaped += "**" if glob.endswith("/") else ""
            expanded += dict.fromkeys([escaped, re.sub(r"(?<!\\)\[", r"\\[", escaped)])
    return PatternSet(expanded)


def _parse_pattern(line: str) -> tuple[str, bool, bool, bool] | None:
    """Return (regex, ignores, directories_only, anchored), or None for a comment, blank or invalid line."""
    line = line.removesuffix("\r")
    line = line if line.endswith("\\ ") else line.rstrip(" ")
    body = line.removeprefix("!").removesuffix("/")
    if line.startswith("#") or not body.strip("/"):
        return None
    segments = ["**" if re.fullmatch(r"\*{2,}", each) else each for each in body.removeprefix("/").split("/")]
    segments[-1:] = ["**", "*"] if segments[-1] == "**" and "/" in body else segments[-1:]
    segments = [
        each for each, following in zip(segments, [*segments[1:], ""], strict=True) if not each == following == "**"
    ]
    with suppress(ValueError):
        directories = ("(?:.+/)?" if each == "**" else f"{_translate_segment(each)}/" for each in segments[:-1])
        regex = _prevent_backtracking("".join(directories) + _translate_segment(segments[-1]))
        return regex, not line.startswith("!"), line.endswith("/"), "/" in body
    return None


def _translate_segment(segment: str) -> str:
    """Raises ValueError for an unclosed bracket or a trailing backslash. pathspec does this too, but imports slowly."""
    parts = []
    for token in re.findall(r"(?s)\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|\\.|.", segment):
        if token in ("[", "\\"):
            raise ValueError(segment)
        if token[0] == "[":
            parts.append(_translate_brackets(token[1:-1]))
        else:
            parts.append(_STAR if token[0] == "*" else "[^/]" if token == "?" else re.escape(token[-1]))
    return "".join(parts)


def _translate_brackets(text: str) -> str:
    is_negated, members = text[:1] in ("!", "^"), []
    for name, first, last in re.findall(r"(?s)\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", text[is_negated:]):
        if name:
            members.append(POSIX_CLASSES.get(name, ""))
        else:  # As in git, a reversed range matches only its first character.
            members.append(re.escape(first[-1]) + (f"-{re.escape(last[-1])}" if last[-1:] > first[-1] else ""))
    return f"(?!/)[{'^' * is_negated}{''.join(members)}]" if any(members) else "(?!)"


def _prevent_backtracking(regex: str) -> str:
    """Match the text between two stars atomically at its first occurrence, which keeps `*a*a*a*b` fast."""
    first, *rest = regex.split(_STAR)
    middle = (_STAR + part if "+" in part else f"(?>{_STAR}?{part})" for part in rest[:-1])
    return first + "".join(middle) + _STAR + rest[-1] if rest else first


def _combine_rules(rules: Iterable[tuple[int, str]]) -> tuple[re.Pattern[str], list[int]]:
    """Return one regex that tries the last rule first, and the rule index for each of its groups."""
    ordered = sorted(rules, reverse=True)
    with warnings.catch_warnings(action="ignore"):
        regex = re.compile("|".join(f"{regex}()" for _, regex in ordered), re.DOTALL)
    return regex, [-1, *(rank for rank, _ in ordered)]
