"""One run of guided repair. Candidates never touch the workspace, and the fix is one gated edit."""

import json
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from orchestrator.editing.diffs import count_common_ends
from orchestrator.llm.client import ModelClient
from orchestrator.permissions.gate import Gate
from orchestrator.permissions.sandbox_policy import get_sandbox_problem
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.effects import Effect, Run, UnsandboxedRepair, Write
from orchestrator.protocol.events import Notice, Sink
from orchestrator.protocol.messages import AssistantMessage, Json, ToolCall, ToolMessage
from orchestrator.repair.harness import Harness
from orchestrator.repair.hints import HintFinder
from orchestrator.repair.localization import Localizer
from orchestrator.repair.model import TextModel
from orchestrator.repair.search import CandidateSearch, Fix
from orchestrator.repair.targets import RepairError, TargetFinder
from orchestrator.retrieval.file_categories import is_test_path
from orchestrator.sessions.session import Session
from orchestrator.tools.executor import ToolExecutor
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.intent import parse_rename
from orchestrator.verification.scratch import create_scratch_copy
from orchestrator.workspace.grammars import has_grammar
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.text import split_lines, to_display_text

MAX_SEARCHED_FILES = 5


class Repairer:
    """Its methods raise ToolError, PermissionDeniedError or OSError if they cannot finish."""

    def __init__(
        self,
        request: str,
        command: TestCommand | None,
        session: Session,
        gate: Gate,
        executor: ToolExecutor,
        client: ModelClient,
        emit: Sink,
        hints: HintFinder,
    ) -> None:
        self._request, self._command, self._session, self._gate = request, command, session, gate
        self._executor, self._ctx, self._emit, self._hints = executor, executor.context, emit, hints
        self._model = TextModel(client, session, executor.context.settings.secrets)
        self._exit_stack = AsyncExitStack()
        self._scratch_parts: tuple[Harness, TargetFinder] | None = None

    async def aclose(self) -> None:
        """Delete the scratch copy, if one was made."""
        await self._exit_stack.aclose()

    async def repair_code(self, max_attempts: int, drafts: Sequence[str], *, allows_feature: bool) -> str:
        """Apply a fix, and return a sentence that describes it."""
        if allows_feature and (names := parse_rename(self._request)):
            return await self._call_tool("rename_symbol", {"name": names[0], "new_name": names[1]})
        if self._command:
            self._report_progress(f"Guided repair: running {self._command.text} in a scratch copy.")
        harness, finder = await self._open_scratch_copy()
        targets = await finder.find_targets(allows_feature=allows_feature)
        fix = await CandidateSearch(harness, targets, self._report_progress).find_fix(max_attempts, drafts)
        await self._apply_fix(fix)
        verb = "Rewrote" if fix.definition.source else "Added"
        regressions = ", and no test began to fail" if self._command else ""
        return f"{verb} `{fix.definition.name}` in `{fix.definition.path}`: {fix.evidence}{regressions}."

    async def diagnose_failures(self) -> str:
        """Return the failing tests and their likeliest cause, without a model request. "" if that needs approval."""
        if not self._command or not self._is_allowed(
            "run_command", self._command.text, self._list_run_effects(self._command.text)
        ):
            return ""
        self._report_progress(f"Running {self._command.text} in a scratch copy.")
        _, finder = await self._open_scratch_copy()
        return redact_credentials(await finder.diagnose_failures(), self._ctx.settings.secrets)

    async def has_failing_example(self) -> bool:
        _, finder = await self._open_scratch_copy()
        return await finder.has_failing_example()

    async def _open_scratch_copy(self) -> tuple[Harness, TargetFinder]:
        """The first call makes the copy, and later ones reuse it."""
        if not self._scratch_parts:
            scratch = await self._exit_stack.enter_async_context(create_scratch_copy(self._ctx))

            def is_hidden(copy: Path) -> bool:
                path = self._ctx.workspace.root / copy.relative_to(scratch.root)
                return is_restricted(path, self._gate.is_path_hidden)

            harness = Harness(scratch, self._command, self._authorize_runs)
            localizer = Localizer(scratch.root, is_hidden)
            finder = TargetFinder(self._request, harness, localizer, self._model, self._search_paths, self._hints)
            self._scratch_parts = harness, finder
        return self._scratch_parts

    async def _search_paths(self, query: str) -> list[str]:
        hits = await self._ctx.index.search_code(
            query,
            MAX_SEARCHED_FILES,
            accept=lambda path: has_grammar(path) and not is_test_path(path),
            use_vectors=False,
        )
        return [hit.path for hit in hits]

    async def _authorize_runs(self, command: str) -> bool:
        """Return whether to use the sandbox. Candidates are code that the user has not approved yet."""
        effects = self._list_run_effects(command)
        subject = f"{command}\n(repeatedly, on model-written candidates in a scratch copy)"
        is_sandboxed = await self._gate.authorize_call("run_command", subject, effects)
        return is_sandboxed or not (self._may_edit() or get_sandbox_problem(self._ctx.settings))

    def _list_run_effects(self, command: str) -> list[Effect]:
        is_unsandboxed = not self._may_edit() and get_sandbox_problem(self._ctx.settings)
        return [Run(command), UnsandboxedRepair()] if is_unsandboxed else [Run(command)]

    def _may_edit(self) -> bool:
        return self._is_allowed("write_file", "", [Write("candidate")])

    def _is_allowed(self, tool: str, subject: str, effects: Sequence[Effect]) -> bool:
        return self._gate.evaluate_call(tool, subject, effects).outcome not in ("ask", "no")

    async def _apply_fix(self, fix: Fix) -> None:
        old, new = map(to_display_text, _find_unique_hunk(fix.old_text, fix.new_text))
        if redact_credentials(old + new, self._ctx.settings.secrets) != old + new:  # The call joins the conversation.
            raise RepairError(f"the fix for {fix.definition.name} would quote a credential")
        edit = {"old_string": old, "new_string": new} if old else {"content": new}
        await self._call_tool("replace_in_file" if old else "append_to_file", {"path": fix.definition.path, **edit})

    async def _call_tool(self, name: str, arguments: Json) -> str:
        call = ToolCall(os.urandom(5).hex()[:9], name, json.dumps(arguments))
        self._session.add_entry(AssistantMessage(calls=(call,)))
        await self._executor.run([call], self._session.add_entry)
        result = self._session.messages[-1]
        if isinstance(result, ToolMessage) and result.is_error:
            raise RepairError("the edit was refused" if result.status == "refused" else f"{name} failed")
        return result.text

    def _report_progress(self, text: str) -> None:
        self._emit(Notice(text, "info"))


def _find_unique_hunk(old_text: str, new_text: str) -> tuple[str, str]:
    """Return the lines that differ, with enough context for the old ones to occur once."""
    old, new = split_lines(old_text), split_lines(new_text)
    start, suffix_length = count_common_ends(old, new)
    while True:
        hunk = "".join(old[start : len(old) - suffix_length])
        if hunk == old_text or (hunk.strip() and old_text.find(hunk) == old_text.rfind(hunk)):
            return hunk, "".join(new[start : len(new) - suffix_length])
        start, suffix_length = max(start - 1, 0), max(suffix_length - 1, 0)
