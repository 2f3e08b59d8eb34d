"""Overhead of five MCP servers with 300 tools, and the accuracy of tool search."""

import json
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.agents import Orchestrator
from benchmarks.bench import BenchmarkContext
from benchmarks.harness import Step, create_harnesses
from benchmarks.report import Row, Target
from benchmarks.responses import Call
from benchmarks.suites.repl import _create_harness, _measure_full_input_ms, _measure_launch_ms, _take_sample
from tests.mcp import catalogue
from tests.mcp.fake_server import build_server_settings

PEERS = []
BASELINE_LABEL = "no servers"


class OrchestratorWithServers(Orchestrator):
    name = "orchestrator"

    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        servers = {
            name: build_server_settings({"tools": catalogue.build_tool_definitions(name), "only": True})
            for name in catalogue.RESOURCES_BY_SERVER
        }
        (home / ".minillm").mkdir()
        (home / ".minillm/config.json").write_text(json.dumps({"mcp_servers": servers}))
        return super().write_config(home, workspace, url)


def run_suite(bench: BenchmarkContext) -> list[Row]:
    agents = [OrchestratorWithServers(bench.cache), Orchestrator(bench.cache)]
    return [*_measure_interactive(bench, agents), *_measure_headless(bench, agents)]


def _measure_interactive(bench: BenchmarkContext, agents: list[Orchestrator]) -> list[Row]:
    rows = []
    with ExitStack() as stack:
        harnesses = [stack.enter_context(_create_harness(agent)) for agent in agents]
        for name, measure in {
            "launch to a prompt": _measure_launch_ms,
            "launch to the full input": _measure_full_input_ms,
        }.items():
            with_servers, baseline = map(
                median,
                bench.collect_samples(
                    lambda harness, measure=measure: _take_sample(harness, measure), harnesses, runs=11
                ),
            )
            rows.append(Row(name, "ms", with_servers, BASELINE_LABEL, baseline, Target(1.1)))
    return rows


def _measure_headless(bench: BenchmarkContext, agents: list[Orchestrator]) -> list[Row]:
    queries = catalogue.build_queries()
    with create_harnesses(*agents) as harnesses:
        with_servers, baseline = map(
            median, bench.collect_samples(lambda harness: harness.run_turn().launch_ms, harnesses, runs=11)
        )
        wait = [Step(Call("find_tools", {"query": "read_file"}), "")]
        larger, smaller = (len(harness.run_turn(wait).last_request) for harness in harnesses)
        searches = harnesses[0].run_turn([Step(Call("find_tools", {"query": query}), "") for query, _ in queries])
        calls = harnesses[0].run_turn([Step(Call("chat__get_poll", {"id": str(n)}), "get_poll got") for n in range(50)])
    results = [each["content"] for each in json.loads(searches.last_request)["messages"] if each["role"] == "tool"]
    top_hit_count = sum(
        result.startswith(f'{{"name":"{name}"') for result, (_, name) in zip(results, queries, strict=True)
    )
    return [
        Row("launch to first request", "ms", with_servers, BASELINE_LABEL, baseline, Target(1.1)),
        Row("growth of a request, with the notes", "bytes", larger - smaller, target=Target(1000, relative=False)),
        Row(
            "searches with the right tool first",
            "%",
            100 * top_hit_count / len(queries),
            target=Target(95, False, True),
        ),
        Row("a search of the tools", "ms", median(searches.steps_ms)),
        Row("the first call, with the wait to connect", "ms", calls.steps_ms[0]),
        Row("a later call", "ms", median(calls.steps_ms)),
    ]
