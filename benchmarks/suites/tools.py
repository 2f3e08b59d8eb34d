"""Latency of each tool on small and large inputs, including permission checks and undo recording."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image

from benchmarks.agents import Orchestrator, write_file
from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.completeness import require_all_timed
from benchmarks.corpora import DJANGO
from benchmarks.harness import AgentHarness, Step, create_harnesses
from benchmarks.report import Row, Target
from benchmarks.responses import Call
from benchmarks.serving import serve_on_thread
from orchestrator.toolkits import TOOLKITS

PEERS = [DJANGO]
ROUNDS = 3
BARE_CLONE = "git clone"
SMALL_LINES, LARGE_LINES = 100, 10_000
TARGETS = {"read_url": Target(300, relative=False)}
EXCLUSIONS = {
    **dict.fromkeys(["web_search", "web_search_news", "web_search_images"], "waits for a search provider"),
    "generate_image": "waits for a Stable Diffusion server",
    "github_api": "waits for GitHub",
    "delegate": "runs a whole turn, as the steps suite does",
}


class OrchestratorWithoutVerification(Orchestrator):
    """The calls change code, so the turn would otherwise end by running Django's tests."""

    name = "orchestrator"

    def build_headless_command(self, prompt: str) -> list[str]:
        return [*super().build_headless_command(prompt), "--no-verify"]


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Disable request logging."""


def check_completeness() -> None:
    names = [*chain(*TOOLKITS.values()), "find_tools", "delegate"]
    require_all_timed(names, (call.tool for call in _generate_calls(0, 0, Path(), "")), EXCLUSIONS)


def run_suite(bench: BenchmarkContext) -> list[Row]:
    check_completeness()
    django = DJANGO.get_directory(bench.cache)
    small = _measure_tool_latencies(bench, SMALL_LINES, None)
    large = _measure_tool_latencies(bench, LARGE_LINES, django)
    clone_ms = large.pop(BARE_CLONE)
    rows = [Row(f"{name}, large", "ms", large[name], "small", small[name], TARGETS.get(name)) for name in large]
    rows.append(Row("git_clone of Django", "ms", large["git_clone"], BARE_CLONE, clone_ms))
    if shutil.which("rg"):
        ripgrep = ["rg", "--no-config", "--no-ignore-parent", r"absent_\w+_0", "."]
        ripgrep_ms = median(_time_program_ms(ripgrep, django) for _ in range(7))
        rows.append(Row("search_files in Django", "ms", large["search_files"], "rg", ripgrep_ms, Target(1.5)))
    return rows


def _time_program_ms(argv: list[str], directory: Path) -> float:
    started = time.perf_counter()
    subprocess.run(argv, cwd=directory, check=False)
    return (time.perf_counter() - started) * 1000


def _measure_tool_latencies(bench: BenchmarkContext, line_count: int, tree: Path | None) -> dict[str, float]:
    with create_harnesses(OrchestratorWithoutVerification(bench.cache)) as (harness,):
        outside = harness.workspace.with_name("outside")
        _create_fixtures(harness, outside, line_count, tree)
        handler = partial(_QuietHandler, directory=outside)
        with serve_on_thread(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as site:
            url = f"http://127.0.0.1:{site.server_port}"
            calls = [
                each
                for number in range(bench.runs or ROUNDS)
                for each in _generate_calls(number, line_count, outside, url)
            ]
            turn = harness.run_turn([Step(each, "") for each in calls])
        clone = ["git", "clone", "-q", str(outside / "remote.git")]
        times = {BARE_CLONE: [_time_program_ms([*clone, f"clone_{n}"], outside) for n in range(bench.runs or ROUNDS)]}
    results = [each["content"] for each in json.loads(turn.last_request)["messages"] if each["role"] == "tool"]
    for call, result, duration_ms in zip(calls, results, turn.steps_ms, strict=True):
        if result.startswith("Error"):
            raise BenchmarkError(f"{call.tool} failed: {result}")
        name = f"{call.tool} in the background" if "background" in call.arguments else call.tool
        times.setdefault(name, []).append(duration_ms)
    return {name: median(each) for name, each in times.items()}


def _generate_calls(number: int, line_count: int, outside: Path, url: str) -> Iterator[Call]:
    def create_call(tool: str, **arguments: Any) -> Call:
        return Call(tool, arguments)

    directory, branch = f"round_{number}", f"branch_{number}"
    code, copy, remote = f"{directory}/code.py", f"{directory}/copy.py", str(outside / "remote.git")
    yield create_call("create_directory", path=directory)
    yield create_call("write_file", path=code, content=_generate_source(line_count))
    yield create_call("read_file", path=code)
    yield create_call("patch_file", path=code, edits=[{"start_line": 2, "end_line": 2, "new_text": "    return value"}])
    yield create_call("replace_in_file", path=code, old_string="def part_7(", new_string="def seventh(")
    yield create_call("read_symbol", name="part_8", path=code)
    yield create_call("find_references", name="part_8", path=code)
    yield create_call("replace_symbol", name="part_8", new_source="def part_8(value):\n    return -value", path=code)
    yield create_call("rename_symbol", name="part_8", new_name="eighth", path=code)
    yield create_call("append_to_file", path=code, content="LAST = 1\n")
    yield create_call("read_external_file", path=str(outside / "code.py"))
    yield create_call("import_external_file", source=str(outside / "code.py"), destination=copy)
    yield create_call("diff_files", file_a=code, file_b=copy)
    yield create_call("move_file", source=copy, destination=f"{copy}.old")
    yield create_call("delete_file", path=f"{copy}.old")
    for tool in ("summarize_code", "file_info", "count_tokens_estimate"):
        yield create_call(tool, path=code)
    yield create_call("read_json", path="records.json", key_path="0.name")
    yield create_call("view_image", path="picture.png")
    yield create_call("list_directory", path=".")
    yield create_call("tree", path=".")
    yield create_call("find_files", pattern=f"**/absent_{number}.py")
    yield create_call("search_files", pattern=rf"absent_\w+_{number}")
    yield create_call("smart_context_search", query=f"return the value of part {number}")
    yield create_call("run_command", command=f"seq {line_count * 100}")
    yield create_call("run_diagnostics", command=f"seq {line_count * 100}")
    yield create_call("load_skill", name="procedure")
    yield create_call("run_command", command=f"seq {line_count * 100}; sleep 600", background=True)
    yield create_call("read_job", job=number + 1, wait=0)
    yield create_call("stop_job", job=number + 1)
    yield create_call("env_info")
    yield create_call("list_processes")
    yield create_call("find_tools", query="push a branch")
    yield create_call("update_checklist", steps=[{"text": f"Round {number}", "status": "done"}])
    yield create_call("read_url", url=f"{url}/page.html")
    yield create_call("download_url", url=f"{url}/picture.png", path=f"{directory}/picture.png")
    yield create_call("git_checkout", target=branch, create=True)
    yield create_call("git_commit", message=f"Round {number}", files=[code])
    yield create_call("append_to_file", path=code, content="LATER = 2\n")
    for tool in ("git_status", "git_diff", "git_branch", "git_log", "git_credential_check", "git_init"):
        yield create_call(tool)
    yield create_call("git_stash", action="push")
    yield create_call("git_show", ref="HEAD")
    yield create_call("git_diff_between", ref_a="HEAD~1", ref_b="HEAD")
    yield create_call("git_blame", path=code)
    yield create_call("git_search", query="seventh", mode="code")
    yield create_call("git_tag", action="create", name=f"v{number}")
    yield create_call("git_remote", action="list")
    yield create_call("git_push", remote="origin", branch=branch)
    yield create_call("git_fetch", remote="origin")
    yield create_call("git_pull", remote="origin", branch=branch)
    yield create_call("git_reset", target="HEAD", mode="mixed")
    yield create_call("git_checkout", target="main")
    yield create_call("git_branch_delete", name=branch, force=True)
    yield create_call("git_clone", url=remote, dest=f"ignored/clone_{number}")


def _generate_source(line_count: int) -> str:
    return "".join(f"def part_{n}(value):\n    return value + {n}\n\n\n" for n in range(line_count // 4))


def _create_fixtures(harness: AgentHarness, outside: Path, line_count: int, tree: Path | None) -> None:
    root = harness.workspace
    if tree:
        shutil.copytree(tree, root, dirs_exist_ok=True)
    outside.mkdir()
    (outside / "code.py").write_text(_generate_source(line_count))
    paragraphs = (f'<p>Paragraph {n} has <a href="/{n}">a link</a> and <b>emphasis</b>.</p>' for n in range(line_count))
    (outside / "page.html").write_text("\n".join(paragraphs))
    (root / "records.json").write_text(json.dumps([{"name": f"record {n}"} for n in range(line_count * 10)]))
    Image.effect_mandelbrot((int(line_count**0.5) * 30,) * 2, (-2, -1.5, 1, 1.5), 50).save(root / "picture.png")
    shutil.copy(root / "picture.png", outside)
    write_file(root / ".agents/skills/procedure/SKILL.md", "One step of the procedure.\n" * (line_count // 10))
    (root / ".gitignore").write_text("ignored/\n")
    for command in (
        "config user.name Benchmark",
        "config user.email benchmark@example.invalid",
        "config gc.auto 0",
        "checkout -q -b main",
        "add -A",
        "commit -qm Start",
        "clone -q --bare . ../outside/remote.git",
        "remote add origin ../outside/remote.git",
    ):
        subprocess.run(["git", *command.split()], cwd=root, env=harness.environment, check=True)
