"""`orchestrator tools`."""

import asyncio
from argparse import ArgumentParser, Namespace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.output import print_json
from orchestrator.headless.reporter import Reporter
from orchestrator.protocol.text import escape_control_characters
from orchestrator.runtime.controller import SessionController
from orchestrator.tools.definition import Tool
from orchestrator.tools.schemas import format_signature


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print each tool's name, description and parameters")


def run(arguments: Namespace) -> int:
    tools = asyncio.run(_list_tools(SessionController(build_launch_options(arguments), Reporter(as_json=False))))
    if arguments.json:
        print_json([each.spec for each in tools])
    else:
        print(
            escape_control_characters(
                "\n".join(f"{format_signature(each.name, each.parameters)}\n    {each.description}" for each in tools)
            )
        )
    return 0


async def _list_tools(controller: SessionController) -> list[Tool]:
    async with controller:
        if controller.mcp:
            await controller.mcp.wait_until_ready()
            for server_name in (each.name for each in controller.mcp.get_statuses() if each.state == "connecting"):
                controller.emit_warning(f"MCP server {server_name} is still connecting, so its tools are omitted.")
        return controller.list_tools()
