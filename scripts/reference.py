"""Regenerate docs/reference/ from the code:  uv run python scripts/reference.py"""

import ast
import inspect
import tempfile
from argparse import Action, ArgumentParser
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import msgspec

from orchestrator import cli
from orchestrator.cli.completion import list_visible_arguments
from orchestrator.cli.options import make_parser
from orchestrator.config.settings import ENVIRONMENT_VARIABLES, Settings
from orchestrator.protocol.messages import Json
from orchestrator.repl.commands import COMMANDS
from orchestrator.repl.commands.display import KEYS
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.tools.definition import Tool
from orchestrator.tools.discovery import CORE_TOOLS
from orchestrator.workspace.paths import Workspace

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Generated from the code. To change it, edit the code and run scripts/reference.py. -->"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def render_pages() -> dict[Path, str]:
    writers = {
        "command-line": render_command_line,
        "commands": render_slash_commands,
        "tools": render_tools,
        "settings": render_settings,
    }
    return {OUTPUT_DIRECTORY / f"{name}.md": "\n\n".join([NOTICE, *write()]) + "\n" for name, write in writers.items()}


def render_command_line() -> Iterator[str]:
    shared = make_parser(None, {})._actions
    yield "# Command line"
    yield "## Options of every command"
    yield _format_options(shared)
    for name in (None, *cli.COMMANDS):
        parser = cli.load_command(name)[1]
        own = [action for action in list_visible_arguments(name) if action.dest not in {each.dest for each in shared}]
        yield f"## {parser.prog}"
        yield _format_sentence(parser.description or "")
        yield f"```text\n{_format_usage(parser, own)}\n```"
        if documented := [action for action in own if action.help]:
            yield _format_options(documented)


def _format_usage(parser: ArgumentParser, actions: list[Action]) -> str:
    templates = {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}
    positionals = [
        templates.get(str(each.nargs), "{}").format(_format_metavar(each))
        for each in actions
        if not each.option_strings
    ]
    return " ".join([parser.prog, *positionals, "[options]"]) + (f"\n\n{parser.epilog}" if parser.epilog else "")


def _format_options(actions: Iterable[Action]) -> str:
    return _format_table(
        ("argument", "meaning"),
        ((f"`{_format_invocation(each)}`", _format_sentence(each.help or "")) for each in actions),
    )


def _format_invocation(action: Action) -> str:
    """Format an argument without argparse, whose output differs between Python versions."""
    value = {"0": "", "?": "[{}]"}.get(str(action.nargs), "{}").format(_format_metavar(action))
    return f"{', '.join(action.option_strings)} {value}".strip()


def _format_metavar(action: Action) -> str:
    return str(action.metavar or " / ".join(action.choices or ()) or action.dest.upper())


def render_slash_commands() -> Iterator[str]:
    yield "# Slash commands and keys"
    yield "[The REPL](../repl.md) explains them. During a turn, most commands wait for its end."
    rows = (
        (
            f"`{', '.join([each.name, *each.aliases])}{each.hint and ' '}{each.hint}`",
            each.summary,
            "runs at once" if each.is_immediate else "waits",
        )
        for each in COMMANDS
    )
    yield _format_table(("command", "meaning", "during a turn"), rows)
    yield "## Keys"
    yield _format_table(("key", "meaning"), KEYS)


def render_tools() -> Iterator[str]:
    yield "# Tools"
    yield "These are the descriptions that the model reads. [Tools](../tools.md) explains how calls run."
    yield f"The core tools, whose schemas are in every request: {', '.join(f'`{name}`' for name in CORE_TOOLS)}."
    for tool in _list_built_in_tools():
        yield f"## `{tool.name}`"
        yield _escape_markdown(tool.description)
        required = tool.parameters.get("required", ())
        rows = [
            (
                f"`{name}`",
                _format_type(schema),
                "required" if name in required else _format_default(schema),
                _format_description(schema),
            )
            for name, schema in tool.parameters["properties"].items()
        ]
        if rows:
            yield _format_table(("parameter", "type", "default", "meaning"), rows)


def _list_built_in_tools() -> list[Tool]:
    """List the tools with an empty home directory, so that the user's plugins are excluded."""
    with tempfile.TemporaryDirectory() as home, patch.dict("os.environ", HOME=home, USERPROFILE=home):
        return SessionController(LaunchOptions(workspace=Workspace(home)), lambda event: None).list_tools()


def render_settings() -> Iterator[str]:
    schemas = msgspec.json.schema(Settings)["$defs"]["Settings"]["properties"]
    defaults = msgspec.to_builtins(Settings()) | {key: f"env:{name}" for key, name in ENVIRONMENT_VARIABLES.items()}
    descriptions = extract_field_docstrings(Settings)
    yield "# Settings keys"
    yield "[Settings](../settings.md) says where they go, and which source takes precedence."
    rows = (
        (f"`{key}`", _format_type(schemas[key]), _format_literal(value), descriptions[key])
        for key, value in defaults.items()
    )
    yield _format_table(("key", "type", "default", "meaning"), rows)


def extract_field_docstrings(struct: type) -> dict[str, str]:
    """Parse the field docstrings from the source of `struct`, because Python discards them at runtime."""
    descriptions = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(struct)).body[0])):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                descriptions[name] = " ".join(text.split())
    if missing := [name for name in struct.__annotations__ if name not in descriptions]:
        raise SystemExit(f"Write a docstring under {struct.__name__}.{missing[0]}.")
    return descriptions


def _format_type(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_format_type, sorted(schema["anyOf"], key=lambda each: each.get("type") == "null")))
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if "items" in schema:
        return f"list of {_format_type(schema['items'])}"
    if "properties" in schema:
        return f"`{{{', '.join(schema['properties'])}}}`"
    bounds = [f"{sign} {schema[word]}" for word, sign in BOUNDS.items() if word in schema]
    return " ".join([schema.get("type", "object"), *bounds])


def _format_default(schema: Json) -> str:
    return _format_literal(schema["default"]) if "default" in schema else ""


def _format_description(schema: Json) -> str:
    return _escape_markdown(schema.get("description", ""))


def _format_literal(value: object) -> str:
    return f"`{msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)}`"


def _format_sentence(plain_text: str) -> str:
    return _escape_markdown(f"{plain_text[:1].upper()}{plain_text[1:].rstrip('.')}.")


def _escape_markdown(plain_text: str) -> str:
    """Escape `text` for Markdown, except inside backticks."""
    escapes = str.maketrans({"*": r"\*", "<": "&lt;", "\\": "\\\\"})
    return "`".join(
        part if number % 2 else part.translate(escapes) for number, part in enumerate(plain_text.split("`"))
    )


def _format_table(headings: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    """Format a Markdown table. `|` becomes ` / `, because no escape inside code works in both GitHub and MkDocs."""
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cell.replace('|', ' / ') for cell in line)} |" for line in lines)


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for path, text in render_pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
