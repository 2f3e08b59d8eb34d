"""Format team graphs and node traces as text."""

import json
from typing import Any

from orchestrator.protocol.text import truncate_middle
from orchestrator.teams.graph import Node, Port, Team
from orchestrator.teams.run_log import NodeRecord, Run

STATUS_SYMBOLS = {"idle": "◦", "running": "›", "success": "✓", "error": "✗", "skipped": "-", "cancelled": "!"}
FIELDS = ("inputs", "outputs", "logs", "tool_calls", "agents", "error")
MAX_INDENT_DEPTH = 8


def format_graph(team: Team, run: Run | None = None) -> list[str]:
    """Return one row per node, indented by layer, with the source of each input."""
    labels, incoming, rows = team.get_labels(), team.incoming_edges, []
    for depth, layer in enumerate(team.compute_layers()):
        for node in layer:
            state = run.nodes[node.id] if run else NodeRecord()
            sources = [f"{e.to_input} <- {labels[e.from_node_id]}.{e.from_output}" for e in incoming[node.id]]
            if node.id == team.input_node_id and node.inputs:
                sources.append(f"takes {_format_ports(node.inputs)}")
            if node.id == team.output_node_id:
                sources.append(f"gives {_format_ports(node.outputs) or 'the result'}")
            status = f"{state.status} {state.seconds:.1f}s" if state.seconds else state.status if run else ""
            rows.append(
                (
                    f"{'  ' * min(depth, MAX_INDENT_DEPTH)}{STATUS_SYMBOLS[state.status]} {labels[node.id]}",
                    status,
                    ", ".join(sources),
                )
            )
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    return [
        "  ".join(filter(None, [name.ljust(widths[0]), status.ljust(widths[1]), rest])).rstrip()
        for name, status, rest in rows
    ]


def format_signature(node: Node) -> str:
    return f"{node.name}({_format_ports(node.inputs)}) -> {_format_ports(node.outputs) or 'any'}"


def format_trace(
    record: NodeRecord, fields: tuple[str, ...] = FIELDS, ports: tuple[str, ...] = (), max_chars: int = 2000
) -> list[str]:
    """Format the `fields` of a node's record, truncating each value to `max_chars`."""

    def truncate_value(value: Any) -> str:
        return truncate_middle(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), max_chars)

    def format_answer(call: int) -> str:
        return truncate_value(record.answers[call].answer) if call in record.answers else "(unfinished)"

    sections = {
        "inputs": [
            f"{name} = {truncate_value(value)}" for name, value in record.inputs.items() if name in (ports or [name])
        ],
        "outputs": [
            f"{name} = {truncate_value(value)}" for name, value in record.outputs.items() if name in (ports or [name])
        ],
        "logs": [truncate_value("\n".join(record.logs))] if record.logs else [],
        "tool_calls": [
            f"{call.name} {truncate_value(call.arguments)} -> {truncate_value(call.result)}"
            for call in record.tool_calls
        ],
        "agents": [f"call {a.call} {a.label} ({a.model}): {format_answer(a.call)}" for a in record.agents],
        "error": [record.error] if record.error else [],
    }
    return [f"{name}:\n  " + "\n".join(sections[name]).replace("\n", "\n  ") for name in fields if sections[name]]


def _format_ports(ports: list[Port]) -> str:
    hints = ("" if port.type_hint in (None, "any") else f": {port.type_hint}" for port in ports)
    return ", ".join(
        f"{port.name}{'' if port.required else '?'}{hint}" for port, hint in zip(ports, hints, strict=True)
    )
