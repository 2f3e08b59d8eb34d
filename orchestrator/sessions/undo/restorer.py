"""Undo, redo and rewind, in the order of the workspace's history."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from operator import attrgetter

import msgspec

from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.sessions.file_state import Change
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.comparison import Comparer
from orchestrator.sessions.undo.entries import ChangesRecorded, Origin, RedoFinished, UndoFinished, UndoStarted
from orchestrator.sessions.undo.history import History, Step
from orchestrator.sessions.undo.locks import lock_paths
from orchestrator.sessions.undo.outcome import Outcome, describe_commit
from orchestrator.sessions.undo.repository import Repository
from orchestrator.sessions.undo.reverter import Reverter
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.writer import PlanWriter
from orchestrator.workspace.paths import Workspace, find_repository_root
from orchestrator.workspace.platform import lock_file
from orchestrator.workspace.writes import remove_temp_files

Confirm = Callable[[list[str]], Awaitable[bool]]
"""Asks whether to revert the named files too, whose changes are unattributed."""

UNRECORDED = "The latest change cannot be undone: the undo history could not be written when it was made."
DAMAGED_SNAPSHOT = "What commands changed in this turn cannot be undone: its snapshot is missing or damaged."
NEXT_UNDO = "Another undo reverts the change before it."


class Restorer:
    def __init__(
        self, workspace: Workspace, history: History, blobs: BlobStore, environment: Mapping[str, str]
    ) -> None:
        self._workspace, self._history, self._blobs = workspace, history, blobs
        self._environment = environment
        self._reverter = Reverter(workspace, blobs, environment)
        self._comparer = Comparer(workspace, history, blobs, environment)

    async def undo_latest_step(
        self, session_id: str, *, include_unattributed: bool = False, confirm: Confirm | None = None
    ) -> Outcome:
        """Revert the latest step. With `include_unattributed`, first revert the changes the latest undo skipped."""
        async with self._lock_history():
            steps = self._select_steps()
            offset = steps[0].offset if steps else 0
            previous = self._history.undo_stack[-1] if self._history.undo_stack else None
            if include_unattributed and previous and previous.has_unattributed and previous.offset > offset:
                return await self._revert_steps(self._history.get_steps(previous), previous.rewound_turn, True, None)
            if markers := self._history.find_unrecorded_markers(offset):
                for marker in markers:
                    marker.unlink()
                return Outcome(omissions=[UNRECORDED], remarks=[NEXT_UNDO])
            if not steps:
                raise UsageError("There is nothing to undo in this workspace.")
            outcome = await self._revert_steps(steps, None, include_unattributed, confirm)
            if outcome.changes and (origin := steps[0].origin).turn and origin.source != session_id:
                outcome.remarks.insert(1, f"That turn is from the session {origin.source}.")
            outcome.remarks += [NEXT_UNDO] if outcome.omissions and not (outcome.changes or outcome.failures) else []
            return outcome

    async def rewind_to_turn(self, turn: Origin, confirm: Confirm | None = None) -> Outcome:
        """Revert the steps of `turn`'s session from `turn` on."""
        async with self._lock_history():
            steps = [step for origin, step in self._history.steps.items() if origin.source == turn.source]
            steps = [step for step in steps if step.origin.turn >= turn.turn and not step.is_undone]
            for step in steps:
                self._close_checkpoints(step)
            return await self._revert_steps(steps, turn, False, confirm)

    async def redo_latest_undo(self) -> Outcome:
        """Revert the latest undo or rewind."""
        async with self._lock_history():
            if not self._history.undo_stack:
                raise UsageError("There is nothing to redo in this workspace.")
            changes = self._history.undo_stack[-1].changes
            paths = [self._workspace.root / change.name for change in changes]
            async with lock_paths(paths):
                remove_temp_files(paths)
                plan = self._reverter.plan_reversal(changes)
                PlanWriter(self._workspace.root, self._blobs, plan).apply_plan()
            if not plan.failures:
                self._history.append_entry(RedoFinished(tuple(plan.changes), str(plan), bool(plan.conflicts)))
            return plan

    @asynccontextmanager
    async def _lock_history(self) -> AsyncIterator[None]:
        try:
            self._history.load_new_entries()
            with lock_file(self._history.directory / "restore.lock", wait=False) as is_held:
                if not is_held:
                    raise OrchestratorError("Another undo is in progress in this workspace.")
                self._history.load_new_entries()
                yield
                self._history.load_new_entries()
        except OSError as error:
            raise OrchestratorError(f"Cannot update the undo history: {describe_error(error)}. Try again.") from None

    def _select_steps(self) -> list[Step]:
        """Return the latest step that changed files, followed by any later ones that have only remarks."""
        selected: list[Step] = []
        for step in sorted(self._history.steps.values(), key=attrgetter("offset"))[::-1]:
            if not step.is_undone:
                self._close_checkpoints(step)
                if step.changes or step.omissions:
                    return [step, *selected]
                selected += [step] if step.remarks else []
        return []

    def _close_checkpoints(self, step: Step) -> None:
        """Record the changes since each checkpoint that a killed or still running process left open."""
        for checkpoint in list(step.checkpoints.values()):
            path, snapshot = self._history.get_snapshot_path(checkpoint.id), None
            with suppress(FileNotFoundError, ValueError, msgspec.ValidationError):
                snapshot = Snapshot.from_json(path.read_bytes()) if checkpoint.has_snapshot else None
            remove_temp_files(self._workspace.root / change.name for change in checkpoint.saved)
            with closing(self._comparer.snapshots.directory_cache):
                result = self._comparer.compare_checkpoint(checkpoint, snapshot, None)
            if checkpoint.has_snapshot and not snapshot:
                result.omissions += (DAMAGED_SNAPSHOT,)
            remarks = ("Orchestrator was killed, or is still running, during a call of this turn.", *result.remarks)
            remarks = remarks if result.changes else result.remarks
            self._history.append_entry(
                ChangesRecorded(checkpoint.id, step.origin, step.title, result.changes, result.omissions, remarks, True)
            )
            self._history.load_new_entries()
            path.unlink(missing_ok=True)

    async def _revert_steps(
        self, steps: Sequence[Step], rewound_turn: Origin | None, include_unattributed: bool, confirm: Confirm | None
    ) -> Outcome:
        changes = [change for step in steps for change in step.changes]
        if confirm and not include_unattributed and (names := self._reverter.plan_reversal(changes).unattributed):
            include_unattributed = await confirm(names)
        paths = [self._workspace.root / change.name for change in changes]
        async with lock_paths(paths):
            plan = self._reverter.plan_reversal(changes, include_unattributed=include_unattributed)
            self._history.append_entry(
                UndoStarted(tuple(step.origin for step in steps), tuple(plan.changes), rewound_turn)
            )
            remove_temp_files(paths)
            PlanWriter(self._workspace.root, self._blobs, plan).apply_plan()
        plan.omissions = [omission for step in steps for omission in step.omissions]
        plan.remarks = list(dict.fromkeys(remark for step in steps for remark in step.remarks))
        plan.remarks += self._describe_later_commit(changes, plan)
        if plan.changes and not rewound_turn:
            plan.remarks.insert(0, _describe_step(steps[0]))
        if not plan.failures:
            self._history.append_entry(UndoFinished(str(plan), bool(plan.unattributed)))
        return plan

    def _describe_later_commit(self, changes: Sequence[Change], outcome: Outcome) -> list[str]:
        """Name a commit that holds the reverted `changes`, such as the user's, unless a remark already does."""
        if not (outcome.changes and find_repository_root(self._workspace.root)):
            return []
        repository = Repository(self._workspace.root, self._environment)
        with suppress(OSError):
            names = repository.read_status().dirty.intersection(change.name for change in outcome.changes)
            times = [state.ctime_ns for each in changes if each.name in names and (state := each.after or each.before)]
            since_ns = min(filter(None, times), default=0)  # Migrated states have no timestamp.
            commit_id = repository.find_latest_commit(sorted(names), since_ns) if since_ns else ""
            if commit_id and not any(commit_id[:7] in remark for remark in outcome.remarks):
                return [describe_commit(commit_id)]
        return []


def _describe_step(step: Step) -> str:
    return f"Reverted turn {step.origin.turn}, '{step.title}'." if step.origin.turn else f"Reverted {step.title}."
