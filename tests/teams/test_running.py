import json
import subprocess
import sys

import psutil
import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.server import make_call, make_failure, make_reply
from tests.support.teams import make_bundle, make_node, run_team
from tests.support.user import KEY, has_ended, wait_until


def get_statuses(result):
    return {name: each["status"] for name, each in result["nodes"].items()}


@pytest.mark.parametrize("falsy", [0, "", [], False])
def test_only_none_skips_and_the_last_value_into_a_port_wins(user, falsy):
    nodes = [
        make_node("start", "return {'a': inputs['v'], 'stray': 1}", outputs="a b"),
        make_node("taken", "return {'v': ['taken', inputs['v']]}"),
        make_node("untaken"),
        make_node("end", inputs="v? absent?", outputs=""),
    ]
    edges = "start.a taken.v", "start.b untaken.v", "start.a end.v", "taken.v end.v", "untaken.v end.v"
    result = run_team(user, nodes, *edges, v=falsy)
    assert result["outputs"] == {"v": ["taken", falsy], "absent": None} and get_statuses(result)["untaken"] == "skipped"
    assert "stray" in result["nodes"]["start"]["logs"][0]


def test_a_node_waits_only_for_its_predecessors_and_gets_its_own_copy(user):
    slow = """
    import time
    inputs['v'].append('slow')
    while not (ctx.workdir / 'flag').exists():
        time.sleep(0.01)
    """
    nodes = [
        make_node("start"),
        make_node("slow", slow, timeout=20),
        make_node("quick"),
        make_node("after", "open('flag', 'w'); return inputs"),
    ]
    assert run_team(user, nodes, "start.v slow.v", "start.v quick.v", "quick.v after.v", v=[])["outputs"] == {"v": []}


def test_after_an_error_running_nodes_finish_and_nothing_new_starts(user):
    nodes = [
        make_node("start"),
        make_node("bad", "1 / 0"),
        make_node("slow", "import time; time.sleep(0.5); return inputs"),
        make_node("next"),
    ]
    result = run_team(user, nodes, "start.v bad.v", "start.v slow.v", "slow.v next.v", expect=1)
    assert get_statuses(result) == {"start": "success", "bad": "error", "slow": "success", "next": "idle"}
    assert "bad" in result["error"] and "line 2: 1 / 0" in result["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 5", "returned int, not a dict of v"),
        ("return {'v': object()}", "output v cannot be stored"),
        ("return {'v': float('nan')}", "output v cannot be stored"),
        ("return {'v': 'x' * 70_000_000}", "output v exceeds the limit"),
        ("raise SystemExit(3)", "SystemExit"),
        ("input()", "EOFError"),
        ("import os; os._exit(7)", "exited with code 7"),
        ("while True: print('flood')", "timeout"),
        ("ctx.tools.raed_json('a')", "Did you mean read_json?"),
        ("ctx.agent()", "prompt"),
    ],
)
def test_a_failing_node_is_reported_and_the_run_log_stays_valid(user, body, cause):
    result = run_team(user, [make_node("fine"), make_node("odd", body, timeout=2 if "flood" in body else 60)], expect=1)
    assert "odd" in result["error"] and cause in result["error"] and len(json.dumps(result)) < 200_000
    assert "fine: success" in user.run("team", "trace", result["run"]).stdout


def test_output_of_threads_and_child_processes_goes_to_the_log(user):
    body = """
    import os, subprocess, threading, time
    (thread := threading.Thread(target=print, args=['from a thread'])).start()
    thread.join()
    subprocess.run(['echo', 'from a child'])
    ctx.log(os.environ.get('LLM_API_KEY'))
    time.sleep(0.2)
    return {'v': ctx.workdir}
    """
    result = run_team(user, [make_node("noisy", body)])
    assert sorted(result["nodes"]["noisy"]["logs"]) == ["None", "from a child", "from a thread"]
    assert result["outputs"]["v"].endswith("work")


def test_retries(user):
    flaky = "open('tries', 'a').write('x'); assert len(open('tries').read()) == 3; return inputs"
    assert run_team(user, [make_node("flaky", flaky, retries=2)])["outputs"] == {"v": 1}


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        ([make_node("a"), make_node("b")], ["a.v b.v", "b.v a.v"], "cycle: "),
        ([make_node("a"), make_node("b")], ["a.w b.v"], "node a has no output w"),
        ([make_node("a")], ["a.v ghost.v"], "ghost"),
        ([make_node("a"), make_node("a")], [], "Two nodes"),
        ([make_node("a", "return (")], [], "node a has a syntax error at line 2"),
        ([make_node("a", inputs="v needed")], [], "node a needs the input needed"),
        ([make_node("a") | {"code": 5}], [], "code"),
    ],
)
def test_an_invalid_team_is_rejected_before_anything_runs(user, nodes, edges, cause):
    assert cause in run_team(user, nodes, *edges, expect=2) and not (user.home / ".minillm/runs").exists()


def test_ensemble_tools_return_ensembles_result_formats(user):
    body = r"""
    t = ctx.tools
    return {'v': [
        t.write_file('a.txt', 'one\ntwo\ntwo\n')['bytes_written'],
        t.edit_file('a.txt', 'two', '2', replace_all=True)['replacements'],
        t.read_file(file_path='a.txt', offset=2, limit=1) | {'path': 0},
        t.read_file('.')['entries'],
        t.shell('cat a.txt; echo bad >&2; exit 3'),
        [[*it][0] for it in (t.shell('sleep 9', 0.1), t.read_file('x'), t.web_search('q'), t.shell('rm a.txt'))],
        t.read_json(str(ctx.workspace / 'data.json'), key_path='k').strip(),
    ]}
    """
    user.write("data.json", {"k": 7})
    user.write_user_config(deny=["run_command(rm *)"])
    window = {"offset": 2, "lines_returned": 1, "total_lines": 3, "truncated": True, "next_offset": 3}
    assert run_team(user, [make_node("tools", body)])["outputs"]["v"] == [
        *(12, 2, {"path": 0, "type": "file", "content": "2"} | window, ["a.txt"]),
        *({"stdout": "one\n2\n2\n", "stderr": "bad\n", "returncode": 3}, ["error"] * 4, "7"),
    ]


def test_a_sub_agent_writes_to_the_workdir_without_approval_and_can_be_continued(user):
    body = """
    messages = [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'write'}]
    reply = ctx.agent('other', messages, ['write_file', 'shell'], temperature=0.9, max_tokens=50)
    return {'v': [reply['content'], [each['name'] for each in reply['tool_calls_made']], open('out').read()]}
    """
    inside, outside = (make_call("write_file", path=path, content="x") for path in ("out", str(user.project / "out")))
    user.server.script = [
        inside + outside + make_call("run_command", command="touch y") + make_call("tree"),
        make_reply("Written."),
    ]
    result = run_team(user, [make_node("writer", body)])
    assert result["outputs"]["v"] == ["Written.", ["write_file", "write_file", "run_command", "tree"], "x"]
    first, second = user.server.requests
    assert (first["model"], first["temperature"], first["max_tokens"]) == ("other", 0.9, 50) and len(
        first["tools"]
    ) == 2
    assert [each["content"][:7] for each in second["messages"][-3:]] == ["Refused", "Refused", "Error: "]
    later = user.run("team", "chat", result["run"], "writer", "-p", "why?").requests[0]
    assert later["messages"][: len(second["messages"])] == second["messages"] and later["model"] == "other"
    assert not list(user.project.iterdir()) and KEY not in json.dumps(result)


def test_max_cost_applies_to_the_whole_run_and_a_model_error_fails_the_node(user):
    user.write_user_config(prices={"fake": {"output": 100_000}}, max_cost=1)
    result = run_team(user, [make_node("spender", "while True: ctx.agent(prompt='more')")], expect=1)
    assert "max_cost" in result["error"] and len(user.server.requests) == 2
    user.server.script = [make_failure(401, "no entry")]
    assert "no entry" in run_team(user, [make_node("asker", "ctx.agent(prompt='hi')")], expect=1)["error"]


def test_ci_never_runs_node_code(user):
    assert "ci profile" in run_team(user, [make_node("a")], flags=["--profile", "ci", "--yolo"], expect=2)


@pytest.mark.skipif(probe_sandbox() is not None, reason="needs bubblewrap")
def test_the_auto_profile_sandboxes_node_code_and_its_shell(user):
    user.commit_all()
    body = f"""
    import os
    os.system('touch {user.home}/a direct')
    ctx.tools.shell('touch {user.home}/b shelled')
    return {{'v': [sorted(os.listdir()), list(ctx.tools.write_file('{user.home}/c', ''))]}}
    """
    assert run_team(user, [make_node("a", body)], flags=["--profile", "auto"])["outputs"]["v"] == [
        ["direct", "shelled"],
        ["error"],
    ]
    assert not any((user.home / name).exists() for name in "abc")


@pytest.mark.parametrize("stop_method", ["kill", "cancel"])
def test_a_stopped_run_leaves_no_process_and_resumes_with_edits(user, stop_method):
    first = make_node("first", "open(ctx.workspace / 'count', 'a').write('x'); return inputs")
    stuck = make_node(
        "stuck", "import subprocess; subprocess.Popen(['sleep', '600']); ctx.tools.shell('touch up; sleep 600', 700)"
    )
    user.run("team", "import", user.write("b.json", make_bundle([first, stuck])))
    with user.start("team", "run", "sample", "--inputs", '{"v": 1}') as process:
        wait_until(lambda: list(user.home.rglob("up")))
        (listed,) = user.run("team", "runs", "--json").events[0]
        assert listed["status"] == "running" and "running" in user.run("team", "resume", listed["id"]).stderr
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill() if stop_method == "kill" else user.run("team", "cancel", listed["id"])
        process.wait(20)
    wait_until(lambda: all(has_ended(child.pid) for child in children))
    assert ("interrupted" if stop_method == "kill" else "cancelled") in user.run("team", "runs").stdout
    user.write(".minillm/teams/sample/stuck.py", "def run(inputs, ctx):\r\n    return {'v': inputs['v'] + 1}\r\n")
    assert user.run("team", "resume", listed["id"], "--json").events[-1]["outputs"] == {"v": 2}
    assert (user.project / "count").read_text() == "x"
    assert user.run("team", "rerun", listed["id"]).code == 0 and (user.project / "count").read_text() == "xx"


def test_export_and_import_keep_topology_and_code_under_new_ids(user):
    original = make_bundle([make_node("a/b", "raise SystemExit"), make_node("A-b", timeout=3)])
    user.run("team", "import", user.write("b.json", "\ufeff" + json.dumps(original)))
    exported = json.loads(user.run("team", "export", "sample").stdout)
    assert [(n["name"], n["code"]) for n in exported["nodes"]] == [(n["name"], n["code"]) for n in original["nodes"]]
    assert exported["edges"][0]["to_node_id"] == exported["output_node_id"] != "A-b"
    assert (
        "already" in user.run("team", "import", "b.json").stderr
        and "v <- a/b.v" in user.run("team", "show", "sample").stdout
    )


def test_the_examples_work(user):
    user.write("pay.py", "def refund(): ...\n")
    user.commit_all()
    assert "no changes" in user.run("team", "run", "review").stdout
    user.write("pay.py", "def refund(): return -1\n")
    review = user.run("team", "run", "review")
    assert review.stdout == "done\n" and len(review.requests) == 4 and "return -1" in review.requests_json
    user.server.fallback = make_reply("It is a bug.")
    triage = user.run("team", "run", "triage", "--inputs", '{"title": "refund is negative"}')
    assert json.loads(triage.stdout)["kind"] == "bug" and "pay.py:1 refund" in triage.requests_json


ROW = """
import os, time
open(ctx.workspace / 'ran', 'a').write(f"{inputs['v']} ")
time.sleep(0.3 if inputs['v'] % 2 else 0)
assert inputs['v'] != 3 or (ctx.workspace / 'fixed').exists()
return {'v': inputs['v'] * 10}
"""


def test_each_keeps_row_order_and_reruns_only_failed_rows(user):
    user.write("rows.jsonl", "".join(f'{{"v": {n}}}\r\n' for n in range(1, 6)) + "\r\n")
    arguments = "team", "run", user.write("b.json", make_bundle([make_node("a", ROW)])), "--each", "rows.jsonl"
    first = user.run(*arguments)
    assert first.code == 1 and [each["outputs"].get("v") for each in first.events] == [10, 20, None, 40, 50]
    user.write("fixed", "")
    assert [each["outputs"]["v"] for each in user.run(*arguments).events] == [10, 20, 30, 40, 50]
    assert sorted((user.project / "ran").read_text().split()) == list("123345")
    user.write("rows.jsonl", '{"v": 1}\n{"w": 1}\n')
    assert "line 2" in user.run(*arguments).stderr


def test_each_on_a_cluster_survives_a_killed_worker(user, tmp_path):
    pytest.importorskip("distributed")
    popen_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    popen_options["env"] = user.env | {"LLM_MODEL": "the-workers-own"}
    local_flags = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", "0", *local_flags], **popen_options
        )
    ]
    try:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", "--no-nanny", "--nthreads", "1", *local_flags]
        processes += [subprocess.Popen(worker, **popen_options) for _ in range(2)]
        address = json.loads(
            wait_until(lambda: (tmp_path / "s.json").exists() and (tmp_path / "s.json").read_text(), 90)
        )["address"]
        body = "import os, time; open(ctx.workspace / f'on-{os.getppid()}', 'w')\n"
        body += "ctx.agent(prompt='hi'); time.sleep(1); return inputs"
        user.write("rows.jsonl", "".join(f'{{"v": {n}}}\n' for n in range(8)))
        file = user.write("b.json", make_bundle([make_node("a", body)]))
        with user.start("team", "run", file, "--each", "rows.jsonl", "--scheduler", address, "--jobs", "4") as batch:
            wait_until((tmp_path / f"on-{processes[1].pid}").exists, 90)
            processes[1].kill()
            stdout, stderr = batch.communicate(timeout=120)
        assert [json.loads(line)["outputs"]["v"] for line in stdout.splitlines()] == list(range(8)), stderr
        assert {request["model"] for request in user.server.requests} == {"the-workers-own"}
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    ("type_hint", "value", "mismatch"),
    [("float", 1, ""), ("int", None, ""), ("Widget", 1, ""), ("string", 1, "got `int`"), ("list[int]", ["a"], "$[0]")],
)
def test_an_output_of_another_type_passes_with_a_warning(user, type_hint, value, mismatch):
    node = make_node("a", f"return {{'v': {value!r}}}") | {"outputs": [{"name": "v", "type_hint": type_hint}]}
    result = run_team(user, [node], v=0)
    assert result["outputs"] == {"v": value}
    assert [mismatch in line for line in result["nodes"]["a"]["logs"]] == ([True] if mismatch else [])
