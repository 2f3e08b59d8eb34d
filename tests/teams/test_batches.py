import json
import shutil

import pytest

from tests.support.teams import make_bundle, make_node

DIVIDE = "open(ctx.workspace / 'calls', 'a').write(str(inputs['v'])); return {'v': %d // inputs['v']}"


@pytest.fixture
def run_batch(user):
    user.write("rows.jsonl", '{"v": 1}\n{"v": 0}\n')

    def run_batch(dividend, **options):
        file = user.write("b.json", make_bundle([make_node("a"), make_node("b", DIVIDE % dividend, **options)]))
        return user.run("team", "run", file, "--each", "rows.jsonl", "--jobs", 1)

    return run_batch


def downgrade_to_version_1(user):
    [path] = user.home.rglob("batches/*.jsonl")
    entry = json.loads(path.read_text())
    del entry["team_digest"]
    path.write_text(json.dumps(entry | {"version": 1}) + "\n")


@pytest.mark.parametrize("version", [1, 2])
def test_finished_rows_are_reused_only_while_the_code_is_unchanged(user, run_batch, version):
    run_batch(10)
    if version == 1:
        downgrade_to_version_1(user)
    assert run_batch(10, timeout=60, description="Divides.").events[0]["outputs"] == {"v": 10}
    assert (user.project / "calls").read_text() == "100"
    edited = run_batch(20)
    assert edited.events[0]["outputs"] == {"v": 20} and "1 finished row again" in edited.stderr


def test_a_version_1_row_whose_run_is_missing_is_recomputed(user, run_batch):
    run_batch(10)
    downgrade_to_version_1(user)
    shutil.rmtree(user.home / ".minillm/runs")
    assert run_batch(20).events[0]["outputs"] == {"v": 20}
