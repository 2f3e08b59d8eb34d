"""Canvas startup time and UI latency in Chromium, with a large graph, many runs and a large output."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks.agents import Orchestrator
from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.harness import AgentHarness, create_harnesses
from benchmarks.report import Row, Target

PEERS: list[object] = []
COMMAND = str(Path(sys.executable).with_name("orchestrator"))
NODE_COUNT, TIMED_NODE_COUNT, RUN_COUNT, OUTPUT_BYTES = 100, 20, 1000, 10 * 2**20
NODE_CODE = """
import time
def run(inputs, ctx):
    time.sleep({pause})
    ctx.log(time.time())
    return {{"v": "x " * {size} or 1}}
"""
# Records the time of the first frame that renders each node as finished.
OBSERVER_SCRIPT = """() => {
  window.shown = {};
  new MutationObserver(() => requestAnimationFrame(() => {
    for (const node of document.querySelectorAll(".node.success")) window.shown[node.ariaLabel] ??= Date.now();
  })).observe(document.getElementById("graph"), {subtree: true, attributes: true, childList: true});
}"""


def run_suite(bench: BenchmarkContext) -> list[Row]:
    if not (chromium := shutil.which("chromium")):
        raise BenchmarkError("the canvas suite needs chromium")
    with create_harnesses(Orchestrator(bench.cache)) as (harness,), sync_playwright() as playwright:
        _store_team_and_runs(harness)
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        starts = []
        for _ in range(bench.runs or 5):
            started = time.perf_counter()
            with _open_canvas(harness, page):
                starts.append((time.perf_counter() - started) * 1000)
        with _open_canvas(harness, page):
            listing = _time_action(
                page, lambda: page.get_by_role("link", name="Workspace").click(), "text=Show older runs"
            )
            lag = _measure_update_latency(harness, page)
            large = _time_action(page, lambda: page.locator(".list a").first.click(), "text=Run again")
            select = _time_action(page, lambda: page.locator(".node").first.press("Enter"), "h3:text('Source')")
    return [
        Row(
            f"canvas: command to a usable page, {NODE_COUNT} nodes",
            "ms",
            median(starts),
            target=Target(2000, relative=False),
        ),
        Row("canvas: a node's change of state to the screen", "ms", lag, target=Target(100, relative=False)),
        Row(f"canvas: open the history of {RUN_COUNT:,} runs", "ms", listing),
        Row("canvas: open a run with a 10 MB output", "ms", large),
        Row("canvas: select a node", "ms", select),
    ]


def _store_team_and_runs(harness: AgentHarness) -> None:
    def write_team(pause: float, size: int) -> None:
        port = [{"name": "v", "required": False}]
        codes = [
            NODE_CODE.format(pause=pause if n < TIMED_NODE_COUNT else 0, size=size if n == NODE_COUNT - 1 else 0)
            for n in range(NODE_COUNT)
        ]
        nodes = [
            {"id": f"n{n}", "name": f"n{n}", "code": code, "inputs": port, "outputs": port}
            for n, code in enumerate(codes)
        ]
        ends = [(n - 1 if n < TIMED_NODE_COUNT else n - 10, n) for n in range(1, NODE_COUNT)]
        edges = [{"from_node_id": f"n{a}", "from_output": "v", "to_node_id": f"n{b}", "to_input": "v"} for a, b in ends]
        team = {"name": "large", "nodes": nodes, "edges": edges, "output_node_id": f"n{NODE_COUNT - 1}"}
        (harness.workspace / "team.json").write_text(json.dumps(team))

    write_team(0, 0)
    _run_team_command(harness, "run", "team.json")
    (first,) = Path(harness.environment["HOME"]).glob(".minillm/runs/*/*")
    for number in range(RUN_COUNT - 1):
        shutil.copytree(first, first.with_name(f"20000101-000000-{number:08}"))
    write_team(0.15, OUTPUT_BYTES // 2)
    _run_team_command(harness, "import", "team.json")


def _measure_update_latency(harness: AgentHarness, page: Page) -> float:
    page.evaluate(OBSERVER_SCRIPT)
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_selector("text=Open all")
    page.wait_for_selector(".count", state="detached")
    latest = json.loads(_run_team_command(harness, "runs", "--json"))[0]["id"]
    nodes, render_times = (
        json.loads(_run_team_command(harness, "trace", latest, "--json"))["nodes"],
        page.evaluate("window.shown"),
    )
    return median(
        render_times[f"n{n}, success"] - float(nodes[f"n{n}"]["logs"][0]) * 1000 for n in range(TIMED_NODE_COUNT)
    )


@contextmanager
def _open_canvas(harness: AgentHarness, page: Page) -> Iterator[None]:
    command = [COMMAND, "canvas", "--no-open", "--port", "0"]
    with subprocess.Popen(
        command, cwd=harness.workspace, env=harness.environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline())
            page.wait_for_selector("body[data-pane] .node")
            yield
        finally:
            page.goto("about:blank")
            server.terminate()


def _time_action(page: Page, action: Callable[[], object], expected_selector: str) -> float:
    started = time.perf_counter()
    action()
    page.wait_for_selector(expected_selector)
    return (time.perf_counter() - started) * 1000


def _run_team_command(harness: AgentHarness, *arguments: str) -> str:
    command = [COMMAND, "team", *arguments]
    return subprocess.check_output(
        command, cwd=harness.workspace, env=harness.environment, stderr=subprocess.DEVNULL, text=True
    )
