import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.teams import make_node, run_team

# Each blocks until it is killed, and holds a lock on the file `lock` for as long as it runs.
LOCK = "import fcntl; fcntl.flock(file := open('lock', 'w'), fcntl.LOCK_EX); open('locked', 'w')\n"
COMMAND = "flock lock sh -c 'touch locked; sleep 600'"
BLOCKING_BODIES = {
    "sleep": LOCK + "import time; time.sleep(600)",
    "C call holding the GIL": LOCK + "import re; re.match('(a+)+$', 'a' * 99 + 'b')",
    "subprocess": f"import os; os.system({COMMAND!r}); open('continued', 'w')",
    "daemon": f"import os, time; os.system({f'setsid {COMMAND} &'!r}); time.sleep(600)",
    "background tool command": f"import time; ctx.tools.shell({f'{COMMAND} &'!r}); time.sleep(600)",
}
WAIT_FOR_UNLOCK = """
import fcntl, os, time
while not os.path.exists('locked'):
    time.sleep(0.01)
fcntl.flock(open('lock'), fcntl.LOCK_EX)
return {'v': os.path.exists('continued')}
"""
SANDBOXED = pytest.param("daemon", "auto", marks=pytest.mark.skipif(bool(probe_sandbox()), reason="needs bubblewrap"))


@pytest.mark.parametrize(("kind", "profile"), [*((kind, None) for kind in BLOCKING_BODIES), SANDBOXED])
def test_a_timed_out_node_is_killed_while_its_sibling_continues(user, kind, profile):
    user.commit_all()
    nodes = [
        make_node("start"),
        make_node("blocked", BLOCKING_BODIES[kind], timeout=3),
        make_node("sibling", WAIT_FOR_UNLOCK),
    ]
    flags = ["--profile", profile] if profile else []
    result = run_team(user, nodes, "start.v blocked.v", "start.v sibling.v", flags=flags, expect=1)
    assert "timeout of 3 s" in result["nodes"]["blocked"]["error"]
    assert result["nodes"]["sibling"]["outputs"] == {"v": False}


def test_nodes_with_timeouts_reuse_a_process(user):
    body = "import os; return {'v': [*inputs['v'], os.getpid()]}"
    process_ids = run_team(user, [make_node(name, body, timeout=60) for name in "abc"], v=[])["outputs"]["v"]
    assert len(process_ids) == 3 and len(set(process_ids)) == 1


def test_a_timeout_is_retried_and_does_not_kill_an_earlier_nodes_child(user):
    start_child = "import subprocess; return {'v': subprocess.Popen(['sleep', '600']).pid}"
    block_once = """
    import os, time
    if not os.path.exists('attempted'):
        open('attempted', 'w')
        time.sleep(600)
    return {'v': os.popen(f"ps -o stat= -p {inputs['v']}").read()[:1]}
    """
    nodes = [make_node("first", start_child, timeout=60), make_node("second", block_once, timeout=3, retries=1)]
    assert run_team(user, nodes)["outputs"] == {"v": "S"}
