"""Parse the tool call markup of each model family."""

import json
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

TextToolCall = tuple[str, str]
"""A tool's name, and its arguments as JSON."""
ParsedCalls = tuple[list[TextToolCall], int]
"""Calls, and the offset at which their markup ends."""


def _format_deepseek_token(words: str) -> str:
    return "<\uff5c" + words.replace(" ", "\u2581") + "\uff5c>"


_DEEPSEEK_SECTION, _DEEPSEEK_CALL, _DEEPSEEK_SEPARATOR, _DEEPSEEK_CALL_END, _DEEPSEEK_SECTION_END = map(
    _format_deepseek_token, ("tool calls begin", "tool call begin", "tool sep", "tool call end", "tool calls end")
)

MARKERS = (
    *("<tool_call>", "<tools>", "<function=", "[TOOL_CALLS]", "<|python_tag|>", "<|tool_call|>", "<|tool_call>"),
    *("<minimax:tool_call>", "<function_calls>", "<invoke name=", "<|tool_calls_section_begin|>"),
    *("<|tool_call_begin|>", _DEEPSEEK_SECTION, _DEEPSEEK_CALL, "<|start|>assistant", "<|channel|>"),
)
"""Every format starts with one of these."""
_CLOSING_TAGS = (
    *("</tool_call>", "</tools>", "</minimax:tool_call>", "</function_calls>", "<|tool_call_end|>", "<tool_call|>"),
    *("<|tool_calls_section_end|>", _DEEPSEEK_CALL_END, _DEEPSEEK_SECTION_END, "<|call|>", "<|eom_id|>", "<|eot_id|>"),
)
_NAME = r"(?:functions\.)?(?P<name>[\w.-]++)"
_GEMMA_QUOTE = '<|"|>'
_DECODER = json.JSONDecoder(strict=False)
_PYTHON_CONSTANTS = {"True": "true", "Fals": "fals", "None": "null"}
MAX_PYTHON_CONSTANTS = 8


def parse_calls_at(text: str, start: int) -> ParsedCalls | None:
    """Return None if no call starts at `start`. Raise ValueError if one does, but its body is malformed."""
    for header_pattern, parse_body in _compile_formats():
        if header := header_pattern.match(text, start):
            calls, end = parse_body(text, header)
            closing = re.compile(rf"(?:(?:\s*+```)?\s*+(?:{'|'.join(map(re.escape, _CLOSING_TAGS))}))+").match(
                text, end
            )
            return calls, closing.end() if closing else end
    return None


def convert_json_calls(value: Any) -> list[TextToolCall]:
    """Convert one `{name, arguments}` object or a list of them. Raise ValueError for anything else."""
    calls = []
    for entry in value if isinstance(value, list) else [value]:
        match entry:
            case {"function": dict(function)}:
                calls += convert_json_calls(function)
            case {"name": str(name), **fields} if "description" not in fields:  # A definition has a description.
                keys = [key for key in ("arguments", "parameters", "args", "input") if key in fields]
                if not keys and fields.keys() - {"id", "type"}:
                    raise ValueError("The object has a name but no arguments.")
                arguments = fields[keys[0]] if keys else None
                calls.append((name, arguments if isinstance(arguments, str) else json.dumps(arguments or {})))
            case _:
                raise ValueError("The value is not a tool call.")
    return calls


def _decode_json(text: str, start: int) -> tuple[Any, int]:
    """Also accept Python's constants, which some chat templates teach. Their JSON forms have the same lengths."""
    for _ in range(MAX_PYTHON_CONSTANTS):
        try:
            return _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not (constant := _PYTHON_CONSTANTS.get(text[error.pos : error.pos + 4])):
                raise
            text = text[: error.pos] + constant + text[error.pos + 4 :]
    return _DECODER.raw_decode(text, start)


def _parse_json_objects(text: str, header: re.Match[str]) -> ParsedCalls:
    value, end = _decode_json(text, header.end())
    calls = convert_json_calls(value)
    while separator := re.compile(r'[\s,;]*+(?=\{\s*"name")').match(text, end):
        value, end = _decode_json(text, separator.end())
        calls += convert_json_calls(value)
    return calls, end


def _parse_json_arguments(text: str, header: re.Match[str]) -> ParsedCalls:
    value, end = _decode_json(text, header.end())
    return [(header["name"], json.dumps(value))], end


def _parse_tagged_arguments(
    key_pattern: str, value_end_tag: str, call_end_tag: str, text: str, header: re.Match[str]
) -> ParsedCalls:
    arguments, offset = {}, header.end()
    while key := re.compile(rf"\s*+{key_pattern}").match(text, offset):
        value_end = text.index(value_end_tag, key.end())
        arguments[key[1]] = text[key.end() : value_end].removeprefix("\n").removesuffix("\n")
        offset = value_end + len(value_end_tag)
    end = text.index(call_end_tag, offset)
    body = json.dumps(arguments) if arguments else text[offset:end].strip() or "{}"
    return [(header["name"], body)], end + len(call_end_tag)


def _parse_gemma_arguments(text: str, header: re.Match[str]) -> ParsedCalls:
    """The body is JSON, except that keys are bare and strings are raw text between quote tokens."""
    end = text.index("<tool_call|>", header.end())
    parts = text[header.end() : end].split(_GEMMA_QUOTE)
    parts[::2] = [re.sub(r"([{,]\s*+)([\w-]++)\s*:", r'\1"\2":', part) for part in parts[::2]]
    parts[1::2] = map(json.dumps, parts[1::2])
    return [(header["name"], "".join(parts))], end


@cache
def _compile_formats() -> list[tuple[re.Pattern[str], Callable[[str, re.Match[str]], ParsedCalls]]]:
    """Return each format's header pattern and body parser. A header never scans beyond the next few tags."""
    section = r"(?:<(?:tool_call|minimax:tool_call|function_calls)>\s*+)?"
    formats: dict[str, Callable[[str, re.Match[str]], ParsedCalls]] = {
        # Hermes, SmolLM3, Mistral, Llama and Granite
        r"(?:<tool_call>|<tools>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>)\s*+(?=(?:\[\s*+)?\{)": (
            _parse_json_objects
        ),
        # Mistral
        rf"(?:<tool_call>|\[TOOL_CALLS\])\s*+{_NAME}\s*+(?:\[CALL_ID\]\w++)?(?:\[ARGS\])?\s*+(?=\{{)": (
            _parse_json_arguments
        ),
        # Kimi
        rf"(?:<\|tool_calls_section_begin\|>\s*+)?<\|tool_call_begin\|>\s*+{_NAME}(?::\d+)?\s*+"
        r"<\|tool_call_argument_begin\|>\s*+": _parse_json_arguments,
        # DeepSeek
        rf"(?:{_DEEPSEEK_SECTION}\s*+)?{_DEEPSEEK_CALL}(?:function{_DEEPSEEK_SEPARATOR})?{_NAME}"
        rf"(?:{_DEEPSEEK_SEPARATOR})?\s*+(?:```(?:json)?\s*+)?": _parse_json_arguments,
        # gpt-oss, which names the recipient before or after the channel
        r"(?:<\|channel\|>analysis<\|message\|>(?:[^<]|<(?!\|))*+<\|end\|>)?(?:<\|start\|>assistant)?"
        rf"(?:<\|channel\|>\w++)? to={_NAME}(?:<\|channel\|>\w++)?\s*+(?:<\|constrain\|>)?\w*+\s*+<\|message\|>\s*+": (
            _parse_json_arguments
        ),
        # Qwen3-Coder
        rf"{section}<function={_NAME}>": partial(
            _parse_tagged_arguments, r"<parameter=([\w-]+)>", "</parameter>", "</function>"
        ),
        # MiniMax
        rf'{section}<invoke name="{_NAME}">': partial(
            _parse_tagged_arguments, r'<parameter name="([\w-]+)">', "</parameter>", "</invoke>"
        ),
        # GLM
        rf"<tool_call>\s*+{_NAME}\s*+(?=<arg_key>|</tool_call>)": partial(
            _parse_tagged_arguments, r"<arg_key>([\w-]+)</arg_key>\s*<arg_value>", "</arg_value>", "</tool_call>"
        ),
        # Gemma
        rf"<\|tool_call>\s*+call:{_NAME}(?=\{{)": _parse_gemma_arguments,
    }
    return [(re.compile(pattern), parse_body) for pattern, parse_body in formats.items()]
