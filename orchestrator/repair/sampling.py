"""Sample corrected versions of one function. Its signature and documentation are kept."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import cycle, islice
from textwrap import dedent

from orchestrator.editing.indentation import get_indent
from orchestrator.protocol.text import CHARACTERS_PER_TOKEN
from orchestrator.repair.editor import DefinitionEditor
from orchestrator.repair.line_edits import is_editable_line, iterate_line_edits
from orchestrator.repair.model import TextModel
from orchestrator.repair.mutations import Mutant

SAMPLING_TEMPERATURE, MAX_TEMPERATURE = 0.8, 1.2
MIN_REPLY_TOKENS, MIN_LINE_TOKENS = 200, 6
LINES_PER_ATTEMPT, HINT_CONTEXT_LINES = 5, 4
SHORT_LINE_COUNT, LONG_BODY_CHARS = 5, 900
END_OF_CODE = ("\n```\n",)


def get_temperature(round_index: int) -> float:
    """The first round is greedy."""
    return min(SAMPLING_TEMPERATURE + 0.05 * round_index, MAX_TEMPERATURE) if round_index else 0


class Sampler(ABC):
    """Produces versions of the file that holds one definition."""

    def __init__(self, model: TextModel, editor: DefinitionEditor) -> None:
        self._model, self._editor = model, editor
        self._attempt_count = 0

    def extract_files(self, drafts: Sequence[str]) -> list[str]:
        """Return the file texts for the versions of the definition that `drafts` contain."""
        return [text for draft in drafts if (text := self._build_file(draft, ""))]

    @abstractmethod
    def sample_files(self) -> AsyncIterator[str]:
        """Yield the file texts of one attempt."""

    @abstractmethod
    def _build_file(self, reply: str, prefill: str) -> str | None:
        """Return None if `reply` has no usable definition."""

    async def _request_code(self, task: str, prefill: str, temperature: float, source: str) -> str:
        """Request the rest of a code block that starts with `prefill`. The length of `source` sets the token limit."""
        return await self._model.request_text(
            task,
            temperature=temperature,
            prefill=self._editor.fence + prefill,
            max_tokens=MIN_REPLY_TOKENS + int(1.5 * len(source) / CHARACTERS_PER_TOKEN),
            stop=END_OF_CODE,
        )


class FunctionSampler(Sampler):
    def __init__(
        self,
        model: TextModel,
        editor: DefinitionEditor,
        problem: str,
        *,
        line_scores: Mapping[int, float],
        is_weakly_checked: bool,
        hint: Mutant | None,
    ) -> None:
        """`line_scores` holds the suspiciousness of lines by number. `is_weakly_checked` puts small edits first."""
        super().__init__(model, editor)
        self._problem, self._is_weakly_checked, self._hint = problem, is_weakly_checked, hint
        self._lines = editor.parts.body.split("\n")
        scores = {index: line_scores.get(editor.body_start_line + index, 0) for index in range(len(self._lines))}
        indexes = [index for index, line in enumerate(self._lines) if is_editable_line(line)]
        indexes = [index for index in indexes if scores[index]] or indexes
        self._line_count = len(indexes)
        self._line_queue = enumerate(cycle(sorted(indexes, key=lambda index: -scores[index])))

    def sample_files(self) -> AsyncIterator[str]:
        """After one attempt at the hint, attempts rotate through the strategies."""
        if hint := self._hint:
            self._hint = None
            return self._edit_hinted_line(hint)
        strategies = self._list_strategies()
        round_index, index = divmod(self._attempt_count, len(strategies))
        self._attempt_count += 1
        return strategies[index](get_temperature(round_index))

    def _list_strategies(self) -> list[Callable[[float], AsyncIterator[str]]]:
        editor = self._editor
        if editor.is_stub:
            return [self._implement_function]
        # A short function's name and test may specify it well enough.
        is_specified = editor.documentation or (self._model.can_prefill and self._line_count <= SHORT_LINE_COUNT)
        implement = [self._implement_function] if is_specified and editor.parts.signature else []
        if not (self._model.can_prefill and self._line_count):
            return [self._rewrite_function, *implement]
        if len(editor.parts.body) > LONG_BODY_CHARS:  # A rewrite takes as long as dozens of predictions.
            return [self._edit_lines] * 4 + [self._rewrite_function]
        if self._is_weakly_checked:
            return [self._rewrite_function, self._edit_lines, self._edit_lines, *implement]
        return [self._rewrite_function, *implement, self._edit_lines]

    async def _rewrite_function(self, temperature: float) -> AsyncIterator[str]:
        editor = self._editor
        task = f"This function has a bug:\n{editor.fence}{editor.comment}{''.join(editor.parts)}```\n"
        task += f"{self._problem}\nWrite the corrected `{editor.definition.name}`."
        # A comment where the docstring was keeps the model from copying that.
        marker = f"{editor.body_indent}# Corrected\n" if editor.parts.docstring else ""
        prefill = editor.parts.signature + marker + editor.body_indent[:-1] if editor.parts.signature else ""
        if text := await self._request_file(task, prefill, temperature):
            yield text

    async def _implement_function(self, temperature: float) -> AsyncIterator[str]:
        """Hide the body, because small models copy it."""
        editor = self._editor
        header = editor.comment + editor.parts.signature + editor.parts.docstring
        task = self._build_completion_task()
        if not self._model.can_prefill:
            task += f"\n{editor.fence}{header}```"
        if text := await self._request_file(task, header + editor.body_indent[:-1], temperature):
            yield text

    async def _edit_lines(self, _: float) -> AsyncIterator[str]:
        """Each line is predicted greedily once, and by sampling after that."""
        for position, index in islice(self._line_queue, min(LINES_PER_ATTEMPT, self._line_count)):
            round_index = position // self._line_count
            predict = partial(self._predict_line, index, get_temperature(round_index))
            async for line in iterate_line_edits(self._lines[index], predict, round_index):
                yield self._replace_line(index, line)

    async def _edit_hinted_line(self, hint: Mutant) -> AsyncIterator[str]:
        """The model writes the line, because a mutant can pass the tests by accident."""
        editor, suggestion = self._editor, hint.line.strip()
        index = hint.line_number - editor.body_start_line
        excerpt = "\n".join(self._lines[max(index - HINT_CONTEXT_LINES, 0) : index + HINT_CONTEXT_LINES + 1])
        task = f"{editor.fence}{dedent(excerpt).rstrip()}\n```\n{self._problem}\n"
        task += f"One line has a bug. The test passes if it is changed to:\n{suggestion}\nWrite the correct line."
        prefix = suggestion.split()[0] if self._model.can_prefill else ""
        reply = await self._model.request_text(
            task, prefill=editor.fence + prefix, max_tokens=MIN_LINE_TOKENS + len(suggestion), stop=("\n",)
        )
        for line in get_close_matches(suggestion, [each.strip() for each in (prefix + reply).split("\n")], 1, 0):
            yield self._replace_line(index, get_indent(self._lines[index]) + line)

    def _replace_line(self, index: int, line: str) -> str:
        body = "\n".join([*self._lines[:index], line, *self._lines[index + 1 :]])
        return self._editor.build_file(self._editor.parts._replace(body=body))

    async def _predict_line(self, index: int, temperature: float, prefix: str) -> str:
        if not self._model.can_prefill:
            return self._lines[index].removeprefix(prefix)
        editor = self._editor
        header = editor.fence + editor.comment + editor.parts.signature + editor.parts.docstring
        return await self._model.request_text(
            self._build_completion_task(),
            temperature=temperature,
            prefill=header + "\n".join([*self._lines[:index], prefix]),
            max_tokens=MIN_LINE_TOKENS + (len(self._lines[index]) - len(prefix)) // 2,
            stop=("\n",),
        )

    def _build_completion_task(self) -> str:
        return f"Write the function `{self._editor.definition.name}`.\n{self._problem}".strip()

    async def _request_file(self, task: str, prefill: str, temperature: float) -> str | None:
        reply = await self._request_code(task, prefill, temperature, self._editor.parts.body)
        return self._build_file(reply, prefill.replace(f"{self._editor.body_indent}# Corrected\n", ""))

    def _build_file(self, reply: str, prefill: str) -> str | None:
        if not (parts := self._editor.extract_parts(reply, prefill)):
            return None
        original = self._editor.parts
        has_same_shape = bool(original.signature) and bool(parts.signature)
        return self._editor.build_file(original._replace(body=parts.body) if has_same_shape else parts)
