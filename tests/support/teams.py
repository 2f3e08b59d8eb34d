"""Build and run team bundles in tests."""

import json
import textwrap
from itertools import pairwise


def make_node(name, body="return inputs", inputs="v", outputs="v", **options):
    """Return a node. `inputs` and `outputs` are space-separated port names; a trailing ? marks an optional port."""

    def parse_ports(names):
        return [{"name": each.rstrip("?"), "required": not each.endswith("?")} for each in names.split()]

    code = f"def run(inputs, ctx):\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
    return {
        "id": name,
        "name": name,
        "code": code,
        "inputs": parse_ports(inputs),
        "outputs": parse_ports(outputs),
        **options,
    }


def make_bundle(nodes, *edges, name="sample"):
    """Return a bundle. Each edge is `node.port node.port`. Without `edges`, chain the nodes through the port `v`."""
    ids = [each["id"] for each in nodes]
    edges = edges or [f"{a}.v {b}.v" for a, b in pairwise(ids)]
    keys = "from_node_id", "from_output", "to_node_id", "to_input"
    edge_objects = [dict(zip(keys, edge.replace(".", " ").split(), strict=True)) for edge in edges]
    return {"name": name, "input_node_id": ids[0], "output_node_id": ids[-1], "nodes": nodes, "edges": edge_objects}


def run_team(user, nodes, *edges, flags=(), expect=0, **inputs):
    file = user.write(user.home / "bundle.json", make_bundle(nodes, *edges))
    run = user.run("team", "run", file, "--inputs", json.dumps(inputs or {"v": 1}), "--json", *flags)
    assert run.code == expect, run.stderr
    return run.events[-1] if expect != 2 else run.stderr
