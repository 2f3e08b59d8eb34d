"""Extract reasoning and tool calls that a server returned as plain text."""

import ast
import json
import re
from collections.abc import Container
from contextlib import suppress

from orchestrator.llm.call_formats import MARKERS, TextToolCall, convert_json_calls, parse_calls_at
from orchestrator.llm.intentions import announces_action
from orchestrator.llm.quoting import QuoteTracker

THINK, END_THINK = "<think>", "</think>"
PYTHON_CALL_PREFIXES = ("{'", "[{'")
MARKER_PATTERN = "|".join(map(re.escape, MARKERS))
_EXAMPLE_WORDS = r"(?i)\b(?:examples?|samples?|json|format|syntax|like|such as|would|could|not|never)\b|n.t\b|e\.g\."
MAX_MALFORMED_CALLS = 16  # Parsing one may scan the whole reply, so a limit keeps recovery linear.


def split_reasoning(text: str) -> tuple[str, str]:
    """Return (reasoning, answer). `<think>` may be missing, since many chat templates put it in the prompt."""
    reasoning, end_tag, answer = text.partition(END_THINK)
    if text.lstrip().startswith(THINK):
        return reasoning.lstrip().removeprefix(THINK).strip(), answer.lstrip()
    if not end_tag:
        return "", text
    is_literal_tag = THINK in reasoning or QuoteTracker(reasoning).is_in_code() or reasoning.endswith(('"', "'"))
    is_mid_sentence = reasoning.endswith(" ") and not answer.startswith("\n")
    return ("", text) if is_literal_tag or is_mid_sentence else (reasoning.strip(), answer.lstrip())


def recover_calls(text: str, tools: Container[str]) -> tuple[str, list[TextToolCall]]:
    """Return `text` without its tool calls, and the calls. Ignore quoted calls and names not in `tools`."""
    with suppress(ValueError, RecursionError, SyntaxError, TypeError, MemoryError):
        if (stripped := text.lstrip()).startswith(("{", "[")):
            is_python = stripped.startswith(PYTHON_CALL_PREFIXES)
            json_calls = convert_json_calls(ast.literal_eval(stripped) if is_python else json.loads(text, strict=False))
            return ("", json_calls) if _are_callable(json_calls, tools) else (text, [])
    quotes, calls, text_parts = QuoteTracker(), list[TextToolCall](), list[str]()
    offset = malformed_count = 0
    for marker in re.finditer(MARKER_PATTERN, text):
        if marker.start() < offset:
            continue
        text_parts.append(text[offset : marker.start()])
        if not (calls and text_parts[-1].isspace()):  # Indentation between calls is not a code block.
            quotes.add_text(text_parts[-1])
        offset = marker.start()
        try:
            parsed = None if quotes.is_quoted() else parse_calls_at(text, offset)
        except (ValueError, RecursionError):
            if (malformed_count := malformed_count + 1) == MAX_MALFORMED_CALLS:
                break
            continue
        if parsed:
            parsed_calls, offset = parsed
            if _are_callable(parsed_calls, tools):
                calls += parsed_calls
            else:
                text_parts.append(text[marker.start() : offset])
    return (("".join(text_parts) + text[offset:]).strip(), calls) if calls else _recover_bare_call(text, tools)


def find_bare_call(text: str) -> int | None:
    """Return the offset of the first `{`, if the prose before it announces an action and does not quote it.

    Without markup, only that announcement distinguishes a call from an example.
    """
    prose, brace, _ = text.partition("{")
    if not brace or not announces_action(prose) or QuoteTracker(prose).is_quoted():
        return None
    return None if re.search(_EXAMPLE_WORDS, re.sub(r"\w\.json\b", "", prose)) else len(prose)


def _recover_bare_call(text: str, tools: Container[str]) -> tuple[str, list[TextToolCall]]:
    """The JSON must end the reply: a model that goes on to discuss it is not waiting for a result."""
    with suppress(ValueError, RecursionError):
        if (start := find_bare_call(text)) is not None:
            calls = convert_json_calls(json.loads(text[start:], strict=False))
            if _are_callable(calls, tools):
                return text[:start].strip(), calls
    return text, []


def _are_callable(calls: list[TextToolCall], tools: Container[str]) -> bool:
    return bool(calls) and all(name in tools for name, _ in calls)
