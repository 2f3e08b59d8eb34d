"""Compute the patch that brings a worktree's changes to its origin, without writing to either."""

from typing import NamedTuple

from msgspec import Struct

from orchestrator.editing.merging import merge_contents
from orchestrator.worktrees.files import Checkout, File, Version, get_version, list_directories
from orchestrator.worktrees.ignored import list_changed_ignored_paths
from orchestrator.worktrees.worktree import Worktree

MIN_RENAME_SIMILARITY = 0.5


class FileChange(NamedTuple):
    name: str
    before: File | None
    after: File | None


class MergePlan(Struct):
    bases: dict[str, list[Version | None]]
    """The record's `bases` once the plan is applied."""
    new_bases: list[File] = []
    changes: dict[str, FileChange] = {}
    conflicts: dict[str, str] = {}
    """The cause of each conflict, by file name."""
    ignored: list[str] = []
    """Ignored paths that changed in the worktree. They are not merged."""

    @property
    def unmerged_names(self) -> list[str]:
        return sorted({*self.changes, *self.conflicts})


class _Conflict(Exception):
    pass


def plan_merge(worktree: Worktree) -> MergePlan:
    worktree.require_directory()
    return _Planner(worktree).create_plan()


class _Planner:
    """A file is "current" in the origin, which is merged into, and "incoming" in the worktree."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._current, self._incoming = Checkout(worktree.origin.root), Checkout(worktree.root)
        self._plan = MergePlan(dict(worktree.record.bases))

    def create_plan(self) -> MergePlan:
        plan, record = self._plan, self._worktree.record
        listed = self._incoming.list_files(record.git_directory)
        changed: dict[str, tuple[Version | None, File | None]] = {}
        for name in sorted({*listed, *plan.bases}):
            history, incoming = self._drop_reverted_merges(name), self._incoming.read_file(name)
            if (version := get_version(incoming)) != history[-1]:
                changed[name], plan.bases[name] = (history[-1], incoming), [*history, version]
                plan.new_bases += filter(None, [incoming])
        for name, (base, incoming) in changed.items():
            self._plan_file(name, base, incoming)
        added = {name: incoming for name, (base, incoming) in changed.items() if incoming and not base}
        for name in list(plan.conflicts):
            base, incoming = changed[name]
            if base and not incoming:
                self._plan_rename(name, base, added)
        self._find_path_conflicts()
        present = {*listed, *(name for name in plan.bases if self._incoming.read_status(name))}
        plan.ignored = list_changed_ignored_paths(self._incoming, present, record.created_ns)
        return plan

    def _drop_reverted_merges(self, name: str) -> list[Version | None]:
        """Return the bases of `name`, without those of merges that the origin has since lost, as by an undo."""
        history = self._plan.bases.get(name, [None])
        while len(history) > 1 and self._is_reverted(self._current.read_file(name), *history[-2:]):
            history = history[:-1]
        return history

    def _is_reverted(self, current: File | None, before: Version | None, after: Version | None) -> bool:
        """Return whether reverting the change from `before` to `after` would leave `current` as it is."""
        if (version := get_version(current)) in (before, after):
            return version == before
        try:
            return bool(before) and self._merge_file(after, current, self._load_file(before)) == current
        except _Conflict:
            return False

    def _plan_file(self, name: str, base: Version | None, incoming: File | None) -> None:
        current = self._current.read_file(name)
        try:
            if (merged := self._merge_file(base, current, incoming)) != current:
                self._plan.changes[name] = FileChange(name, current, merged)
        except _Conflict as conflict:
            self._plan.conflicts[name] = str(conflict)

    def _plan_rename(self, name: str, base: Version, added: dict[str, File]) -> None:
        """If the worktree moved `name` to one of `added`, move the origin's edits with it."""
        plan, current = self._plan, self._current.read_file(name)
        old_data = self._worktree.read_blob(base.digest) or b""
        scores = {
            each: _measure_similarity(old_data, file.data) for each, file in added.items() if each in plan.changes
        }
        target = max(scores, key=scores.__getitem__, default="")
        if not target or scores[target] < MIN_RENAME_SIMILARITY:
            return
        try:
            merged = self._merge_file(base, current, added.pop(target))
        except _Conflict as conflict:
            plan.conflicts[name] = f"renamed to {target}, and {conflict}"
        else:
            del plan.conflicts[name]
            plan.changes |= {name: FileChange(name, current, None), target: FileChange(target, None, merged)}

    def _find_path_conflicts(self) -> None:
        """Find new files whose path is occupied by a directory, or leads through a file, that the plan keeps."""
        plan, root = self._plan, self._current.root
        removed = {name for name, change in plan.changes.items() if not change.after}
        for name in (name for name, change in plan.changes.items() if not change.before):
            occupants = [each for each in list_directories([name]) if not self._current.is_directory(each)]
            if self._current.is_directory(name):
                children = (each.relative_to(root).as_posix() for each in (root / name).rglob("*"))
                occupants += [each for each in children if not self._current.is_directory(each)]
            else:
                occupants.append(name)
            if blocker := next(
                (each for each in occupants if each not in removed and self._current.read_status(each)), ""
            ):
                plan.conflicts[name] = f"{blocker} occupies its path"

    def _merge_file(self, base: Version | None, current: File | None, incoming: File | None) -> File | None:
        if get_version(current) == base or current == incoming:
            return incoming
        if not base:
            raise _Conflict("added on both sides")
        if not (current and incoming):
            raise _Conflict(
                "deleted in the worktree, changed here" if current else "changed in the worktree, deleted here"
            )
        if len({each.kind == "symlink" for each in (base, current, incoming)}) > 1:
            raise _Conflict("a symlink on one side, changed on the other")
        kind = incoming.kind if current.kind == base.kind else current.kind
        if base.digest == incoming.version.digest or current.data == incoming.data:
            return File(kind, current.data)
        if base.digest == current.version.digest:
            return File(kind, incoming.data)
        if not (current.is_text and incoming.is_text):
            raise _Conflict("changed on both sides, and not text")
        if (merged := merge_contents(self._load_file(base).data, current.data, incoming.data)) is None:
            raise _Conflict("the same lines changed on both sides")
        return File(kind, merged)

    def _load_file(self, version: Version | None) -> File:
        if not version or (data := self._worktree.read_blob(version.digest)) is None:
            raise _Conflict("changed on both sides, and the common version is not stored")
        return File(version.kind, data)


def _measure_similarity(old: bytes, new: bytes) -> float:
    old_lines, new_lines = set(old.splitlines()), set(new.splitlines())
    return len(old_lines & new_lines) / max(len(old_lines), len(new_lines), 1)
