"""Rule out the deny rules that cannot match a path. A search checks thousands of paths against every rule."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from orchestrator.permissions.rules import RUN, Rule, to_fnmatch


def select_candidate_rules(rules: tuple[Rule, ...], root: Path, paths: Sequence[str]) -> list[Rule]:
    """Return a superset of the deny `rules` that match one of `paths`, in their order."""
    return _get_index(rules, root, os.path.expanduser("~")).select_rules(paths)


class _DenyIndex:
    """A pattern's expansion changes only if it leads through a link, so links are looked for at every use."""

    def __init__(self, rules: tuple[Rule, ...], root: Path) -> None:
        self._entries: list[tuple[Rule, re.Pattern[str], set[str]]] = []
        self._children: dict[str | None, set[str]] = {}
        """The tree of the paths that the patterns lead through. None is the parent of its roots."""
        for rule in rules:
            patterns = rule.expand_deny_pattern(root) if rule.pattern and rule.tool != RUN else []
            # Without patterns, the expression is empty and matches every path.
            expression = "|".join(fnmatch.translate(to_fnmatch(each.casefold())) for each in patterns)
            components = {path for each in map(Path, patterns) for path in (each, *each.parents)}
            self._entries.append((rule, re.compile(expression), set(map(str, components))))
            for path in components:
                self._children.setdefault(str(path.parent) if path.parents else None, set()).add(str(path))

    def select_rules(self, paths: Sequence[str]) -> list[Rule]:
        links, names = set(self._iterate_links(None)), [path.casefold() for path in paths]
        return [
            rule
            for rule, expression, components in self._entries
            if any(map(expression.match, names)) or not links.isdisjoint(components)
        ]

    def _iterate_links(self, parent: str | None) -> Iterator[str]:
        for path in self._children.get(parent, ()):
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", None):  # A Windows junction.
                yield path
            else:
                yield from self._iterate_links(path)


@lru_cache(maxsize=8)
def _get_index(rules: tuple[Rule, ...], root: Path, home: str) -> _DenyIndex:
    """`home` is part of the key, because a pattern may start with `~`."""
    return _DenyIndex(rules, root)
