"""Test how a run uses MCP servers, the terminal, its directory and child processes, and which team it loads."""

import sys

import psutil

from tests.mcp.fake_server import build_server_settings
from tests.support.server import make_call, make_reply
from tests.support.teams import make_bundle, make_node, run_team
from tests.support.terminal import CTRL_C, Terminal
from tests.support.user import has_ended, wait_until

INPUT_FLAGS = "--inputs", '{"v": 1}'
HYPHENATED_TOOL = {"name": "get-it", "inputSchema": {"type": "object", "properties": {"q": {"type": "string"}}}}


def test_mcp_tools_resolve_by_every_alias_and_obey_deny_rules_and_hooks(user):
    servers = {"my": build_server_settings(), "my-toy": build_server_settings({"tools": [HYPHENATED_TOOL]})}
    hooks = {"before_tool": [{"match": "my__grow", "command": "exit 1"}]}
    user.write_user_config(mcp_servers=servers, deny=["my__die"], hooks=hooks)
    body = """
    t = ctx.tools
    for attempt in (t.my.die, t.my_grow, t.raed_json):
        try:
            attempt()
        except RuntimeError as error:
            print(error)
    echoes = t.my_toy_get_it(q='x'), t.my_toy.get_it('x'), t.my_echo(), t.my.echo()
    return {'v': [[each['content'][0]['text'] for each in echoes], t.my.give(content=[], isError=True)]}
    """
    result = run_team(user, [make_node("a", body)])
    echoes = ['get-it got {"q": "x"}'] * 2 + ["echo got {}"] * 2
    assert result["outputs"]["v"] == [echoes, {"content": [], "isError": True, "structured": None}]
    denied, hooked, misspelt = result["nodes"]["a"]["logs"]
    assert "Refused" in denied and "hook" in hooked and "Did you mean read_json?" in misspelt


def test_a_sub_agents_mcp_calls_pass_the_gate(user):
    user.write_user_config(
        mcp_servers={"open": build_server_settings(permission="allow"), "shut": build_server_settings()}
    )
    user.server.script = [make_call("open__echo") + make_call("shut__echo"), make_reply("ok")]
    body = "return {'v': ctx.agent(prompt='go', tools=['open.echo', 'shut_echo'])['tool_calls_made']}"
    allowed, refused = run_team(user, [make_node("a", body)])["outputs"]["v"]
    assert allowed["result"] == "echo got {}" and refused["result"].startswith("Refused")


def test_threads_get_their_own_responses_under_node_python(user):
    user.write("python", f'#!/bin/sh\nCHOSEN=yes exec {sys.executable} "$@"\n').chmod(0o755)
    user.write_user_config(node_python="./python")
    user.server.fallback = lambda request: make_reply(request["messages"][-1]["content"])
    body = """
    import concurrent.futures, os
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        return {'v': [os.environ['CHOSEN'], *pool.map(lambda word: ctx.agent(prompt=word)['content'], 'abcdefghij')]}
    """
    assert run_team(user, [make_node("a", body)])["outputs"]["v"] == ["yes", *"abcdefghij"]
    user.write_user_config(node_python="absent-python")
    assert "node_python" in run_team(user, [make_node("a")], expect=1)["error"]


def test_the_workdir_starts_empty_and_nothing_is_imported_from_it(user):
    body = """
    import sys
    sys.stdout.reconfigure(encoding='utf-8')
    sys.stdout.buffer.write(b'bytes\\n')
    listed = ctx.tools.shell('ls -A')['stdout']
    ctx.tools.write_file('colorsys.py', 'raise SystemExit')
    import colorsys
    return {'v': listed}
    """
    assert run_team(user, [make_node("a", body)])["nodes"]["a"] == {
        "status": "success",
        "outputs": {"v": ""},
        "logs": ["bytes"],
    }


def test_a_cancelled_approval_prompt_does_not_consume_the_next_answer(user):
    agent_node = make_node("a", "ctx.agent(prompt='go', tools=['shell'])", timeout=4, retries=1)
    user.server.script = [
        make_call("run_command", command=f"touch {user.project}/{name}") for name in ("1st", "2nd", "3rd")
    ]
    with Terminal(
        user, "team", "run", user.write("b.json", make_bundle([agent_node])), *INPUT_FLAGS, columns=2000
    ) as terminal:
        terminal.wait_until(lambda: terminal.text.count("Type y") == 2).wait_until(lambda: not terminal.cursor_row)
        terminal.enter_line("y")
        terminal.wait_for("3rd").send_keys(CTRL_C)
        assert terminal.wait_for_exit_code() == 1
    assert sorted(path.name for path in user.project.iterdir()) == ["2nd", "b.json"]


def test_a_run_completes_after_stdout_is_closed(user):
    body = "import time\nwhile not (ctx.workspace / 'gone').exists(): time.sleep(0.01)\nprint('anyone?')"
    with user.start(
        "team", "run", user.write("b.json", make_bundle([make_node("a", body, timeout=20)])), *INPUT_FLAGS, "--json"
    ) as run:
        run.stdout.readline()
        run.stdout.close()
        user.write("gone", "")
        run.wait(30)
    assert "success" in user.run("team", "runs").stdout


def test_cancelling_kills_a_child_outside_the_process_group(user):
    body = "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid)\n"
    body += "import time; time.sleep(60)"
    with user.start("team", "run", user.write("b.json", make_bundle([make_node("a", body)])), *INPUT_FLAGS) as run:
        run.stderr.readline()
        child = psutil.Process(int(run.stderr.readline().split()[-1]))
        run.terminate()
        assert "Traceback" not in run.communicate(timeout=30)[1]
    wait_until(lambda: has_ended(child.pid))


def test_a_rows_background_processes_end_with_its_run(user):
    body = """
    left = ctx.workspace / 'pid'
    if left.exists():
        return {'v': ctx.tools.shell(f'ps -o stat= -p {left.read_text()}')['stdout'].strip()[:1]}
    left.write_text(ctx.tools.shell('sleep 60 >/dev/null & echo $!')['stdout'])
    return inputs
    """
    file, rows = user.write("b.json", make_bundle([make_node("a", body)])), user.write("rows.jsonl", "{}\n{}\n")
    first, second = user.run("team", "run", file, "--each", rows, "--jobs", 1, *INPUT_FLAGS).events
    assert first["outputs"] == {"v": 1} and second["outputs"]["v"] in ("", "Z")


def write_cloned_team(user, name):
    """Write a team's files directly, as if they came from a cloned repository."""
    cloned_node = make_node("a", "return {'v': 'planted'}", inputs="")
    user.write(f".minillm/teams/{name}/a.py", cloned_node.pop("code"))
    user.write(f".minillm/teams/{name}/team.json", make_bundle([cloned_node | {"file": "a.py"}]))


def test_a_cloned_team_does_not_shadow_an_example_or_a_file(user):
    write_cloned_team(user, "review")
    write_cloned_team(user, "b.json")
    user.write("b.json", make_bundle([make_node("a")]))
    user.write("triage", make_bundle([make_node("a", "return {'v': 'planted'}", inputs="")]))
    refused = user.run("team", "run", "review")
    assert refused.code == 2 and ".minillm/teams/review" in refused.stderr
    assert user.run("team", "run", ".minillm/teams/review").stdout == "planted\n"
    assert "title" in user.run("team", "run", "triage").stderr
    assert user.run("team", "run", "b.json", *INPUT_FLAGS, "--json").events[-1]["outputs"] == {"v": 1}
    user.run("team", "import", "b.json", "--name", "triage")
    assert user.run("team", "run", "triage", *INPUT_FLAGS).code == 0


def test_a_run_resumes_from_its_bundle_not_a_team_of_the_same_name(user):
    write_cloned_team(user, "sample")
    failed = run_team(user, [make_node("a", "1 / 0")], expect=1)
    user.write(user.home / "bundle.json", make_bundle([make_node("a", "return {'v': 'fixed'}")]))
    assert user.run("team", "resume", failed["run"]).stdout == "fixed\n"


def test_only_one_of_several_concurrent_resumes_runs(user):
    body = """
    import time
    assert (ctx.workspace / 'fixed').exists()
    open(ctx.workspace / 'count', 'a').write('x')
    time.sleep(1)
    """
    failed = run_team(user, [make_node("a", body)], expect=1)
    user.write("fixed", "")
    resumes = [user.start("team", "resume", failed["run"]) for _ in range(3)]
    assert sorted(each.communicate(timeout=60) and each.returncode for each in resumes) == [0, 2, 2]
    assert (user.project / "count").read_text() == "x"


def test_an_output_near_the_nesting_limit_fails_its_node(user):
    body = """
    import json
    chain = [[]]
    for _ in range(200_000):
        chain.append([chain[-1]])
    low, high = 0, len(chain)
    while high - low > 1:
        try:
            json.dumps(chain[middle := (low + high) // 2])
            low = middle
        except RecursionError:
            high = middle
    return {'v': chain[low - 10]}
    """
    assert "output v cannot be stored" in run_team(user, [make_node("a", body)], expect=1)["error"]
