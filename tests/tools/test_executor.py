import asyncio
import json
import re
import threading
from pathlib import Path
from typing import Literal

import pytest

from orchestrator import tool
from orchestrator.protocol.effects import Read, Write
from orchestrator.protocol.text import MASK
from orchestrator.tools.discovery import CORE_TOOLS, get_exposed_specs


@tool(effects=[])
def sample(name: str, sizes: list[int] | None = None, mode: Literal["a", "b"] = "a", deep: bool = False) -> dict:
    """Echo the
    arguments.

    Args:
        name: What to call
            it.
    """
    return {"name": name, "sizes": sizes, "mode": mode, "deep": deep}


def test_the_schema_comes_from_the_signature_and_docstring():
    assert sample.spec == {
        "name": "sample",
        "description": "Echo the arguments.",
        "parameters": {
            "type": "object",
            "required": ["name"],
            "properties": {
                "name": {"type": "string", "description": "What to call it."},
                "sizes": {"type": "array", "items": {"type": "integer"}},
                "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
                "deep": {"type": "boolean", "default": False},
            },
        },
    }


def test_strings_are_decoded_only_for_non_string_parameters(tools):
    tools.services.registry.add_tool(sample)
    result = tools("sample", name="[1]", sizes='["2", 3]', deep="true", mode=None)
    assert json.loads(result.text) == {"name": "[1]", "sizes": [2, 3], "mode": "a", "deep": True}


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("smaple", {}, "Did you mean sample?"),
        ("sample", {}, "`name`"),
        ("sample", {"name": "x", "size": []}, "Did you mean sizes?"),
        ("sample", {"name": "x", "mode": "c"}, "`mode`"),
        ("call_tool", {"arguments": {}}, "Usage"),
    ],
)
def test_an_invalid_call_returns_a_hint(tools, name, arguments, advice):
    tools.services.registry.add_tool(sample)
    result = tools(name, **arguments)
    assert result.is_error and advice in result.text


def test_reads_run_concurrently_and_writes_run_exclusively(tools):
    barrier, order = threading.Barrier(2, timeout=10), []

    @tool(effects=lambda: [Read(".")])
    def read_label(label: str) -> str:
        barrier.wait()
        order.append("read")
        return label

    @tool(effects=lambda: [Write("file")])
    def change_file() -> str:
        order.append("change")
        return "changed"

    tools.services.registry.add_tool(read_label)
    tools.services.registry.add_tool(change_file)
    calls = [("read_label", {"label": label}) for label in "abcd"]
    results = tools.loop.run(tools.run_call_batch(*calls[:2], ("change_file", {}), *calls[2:]))
    assert [result.text for result in results] == ["a", "b", "changed", "c", "d"]
    assert order == ["read", "read", "change", "read", "read"]


def test_every_call_gets_a_result_when_cancelled(tools):
    async def cancel_batch():
        calls = ("env_info", {}), ("run_command", {"command": "echo early; sleep 60"}), ("env_info", {})
        batch = asyncio.create_task(tools.run_call_batch(*calls))
        while "early\\n" not in repr(tools.events):
            await asyncio.sleep(0.01)
        batch.cancel()
        await asyncio.wait([batch])

    tools.loop.run(cancel_batch())
    finished, interrupted, skipped = tools.controller.session.messages[1:]
    assert not finished.is_error
    assert "partly run" in interrupted.text and "early" in interrupted.text
    assert "before it ran" in skipped.text


def test_a_long_result_is_truncated_and_names_its_spill_file(tools):
    tools.services.registry.add_tool(sample)
    text = tools("sample", name="x" * 200_000).text
    assert len(text) <= 50_000 and text.startswith('{"name"') and text.endswith("false}")
    assert "x" * 200_000 in Path(re.search(r"is in (\S+):", text)[1]).read_text()


def test_the_api_key_is_masked_in_results(tools):
    tools.restart_controller(api_key="sk-0123456789abcdef")
    (tools.root / "notes.txt").write_text("key: sk-0123456789abcdef\n")
    assert f"key: {MASK}" in tools("read_file", path="notes.txt").text


def test_a_tool_that_crashes_or_exits_only_fails_its_call(tools):
    @tool(effects=[])
    def quits() -> str:
        raise SystemExit(4)

    tools.services.registry.add_tool(quits)
    assert "SystemExit" in tools("quits").text


def test_a_tool_with_no_effects_declared_needs_approval(tools):
    tools.restart_controller(yolo=False, profile="auto")
    tools.services.registry.add_tool(tool(sample.function))
    assert tools("sample", name="x").summary == "refused"


def test_every_tool_can_be_found_and_called_from_the_small_prompt(tools):
    registry = tools.services.registry
    specs = get_exposed_specs(registry, expose_all=False)
    assert [spec["name"] for spec in specs] == [*CORE_TOOLS, "find_tools", "call_tool"]
    for name in registry.names:
        assert name in json.dumps(specs)
        assert json.loads(tools("find_tools", query=name).text.splitlines()[0])["name"] == name
    tools("call_tool", name="create_directory", arguments='{"path": "made"}')
    assert (tools.root / "made").is_dir()


def test_call_tool_is_gated_as_the_tool_inside(tools):
    tools.restart_controller(deny=["create_directory"])
    assert tools("call_tool", name="create_directory", arguments={"path": "made"}).is_error
    assert not (tools.root / "made").exists()
