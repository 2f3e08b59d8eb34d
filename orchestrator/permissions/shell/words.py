"""Evaluate quotes, escapes, tildes and globs in a bash word. Any other expansion makes the value unknown."""

import glob
import os
import re
import shlex
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from msgspec import Struct

MAX_GLOB_MATCH_COUNT = 2000

_SEGMENT = re.compile(
    r"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\.|\$(?=["\s|)/]))*+)"
    | \\(?P<escaped>[^\n])
    | (?P<bare>[^ \t\n'"\\$`|&;<>()]+)""",
    re.VERBOSE | re.DOTALL,
)
_SIMPLE_BRACKETS = re.compile(r"\[[\w,.-]+\]", re.ASCII)


class Word(Struct, frozen=True):
    source: str
    value: str | None = None
    """None if the value is only known at run time."""
    glob: str | None = None

    @property
    def text(self) -> str:
        """The word with its quoting normalized."""
        return self.source if self.value is None or self.glob else shlex.quote(self.value)

    def expand_glob(self, cwd: Path) -> list[str] | None:
        if self.value is None:
            return None
        matches = list(islice(glob.iglob(self.glob, root_dir=cwd), MAX_GLOB_MATCH_COUNT + 1)) if self.glob else []
        return None if len(matches) > MAX_GLOB_MATCH_COUNT else sorted(matches) or [self.value]


def parse_word(source: str) -> Word:
    segments: list[tuple[str, bool]] = []
    position = 0
    while match := _SEGMENT.match(source, position):
        text = match[match.lastgroup or 0]
        if match.lastgroup == "double":
            text = re.sub(r'\\\n|\\([$`"\\])', r"\1", text)
        segments.append((text, match.lastgroup == "bare"))
        position = match.end()
    if position < len(source) or source.startswith("#"):
        return Word(source)
    if source == "~" or source.startswith("~/"):
        segments[:1] = [(os.path.expanduser("~"), False), (segments[0][0][1:], True)]
    unquoted_text = "".join(text if bare else "\0" for text, bare in segments)
    braced = unquoted_text.partition("{")[2].rpartition("}")[0]
    if (
        unquoted_text.startswith("~")
        or "=~" in unquoted_text
        or ":~" in unquoted_text
        or "," in braced
        or ".." in braced
    ):
        return Word(source)
    value = "".join(text for text, _ in segments)
    if not any(character in unquoted_text for character in "*?["):
        return Word(source, value)
    pattern = "".join(text if bare else glob.escape(text) for text, bare in segments)
    # Python and bash differ on character classes, and on whether a glob can match "..".
    matches_parent = any(
        part.startswith(".") and part != ".." and fnmatchcase("..", part) for part in pattern.split("/")
    )
    return (
        Word(source)
        if matches_parent or "[" in _SIMPLE_BRACKETS.sub("", unquoted_text)
        else Word(source, value, pattern)
    )
