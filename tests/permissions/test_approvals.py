import asyncio
import subprocess
import sys

import pytest

from orchestrator.protocol.approval import Answer
from orchestrator.protocol.effects import Fetch, Read, Run, Write
from orchestrator.protocol.errors import PermissionDeniedError, ToolError, UsageError
from orchestrator.workspace.paths import Workspace


class FakeApprover:
    def __init__(self, *, allow=True, on_request=lambda: None, **answer):
        self.answer, self.on_request = Answer(allow, **answer), on_request
        self.requests, self.is_busy = [], False

    async def __call__(self, request):
        assert not self.is_busy
        self.is_busy = True
        self.requests.append(request)
        await asyncio.sleep(0)
        self.on_request()
        self.is_busy = False
        return self.answer


def raise_no_match():
    raise ToolError("The nearest line is PASSWORD=swordfish")


def test_an_approval_applies_to_one_call(scene):
    gate = scene.make_gate(approver := FakeApprover())
    for _ in range(2):
        scene.authorize_call(gate, "run_command", Run("git commit -m x"))
    assert [each.rules for each in approver.requests] == [("run_command(git commit *)",)] * 2


def test_a_refusal_includes_the_feedback(scene):
    with pytest.raises(PermissionDeniedError, match=r"user refused.*another way.*use tox") as caught:
        scene.authorize_call(scene.make_gate(FakeApprover(allow=False, feedback="use tox")), "run_command", Run("make"))
    assert not caught.value.rules


def test_parallel_fetches_prompt_serially_and_once_per_host(scene):
    gate = scene.make_gate(approver := FakeApprover())

    async def fetch_all():
        urls = "https://a.example/1", "https://a.example/2", "https://b.example/"
        await asyncio.gather(*(gate.authorize_call("read_url", url, [Fetch(url)]) for url in urls))

    asyncio.run(fetch_all())
    assert [each.subject for each in approver.requests] == ["https://a.example/1", "https://b.example/"]


def test_a_denied_call_does_not_prompt(scene):
    with pytest.raises(PermissionDeniedError, match="ci profile"):
        scene.authorize_call(
            scene.make_gate(approver := FakeApprover(), profile="ci"), "read_url", Fetch("https://a.example")
        )
    assert not approver.requests


@pytest.mark.parametrize(("scope", "later"), [("session", "ask"), ("workspace", "yes")])
def test_saved_rules_can_be_listed_and_removed(scene, scope, later):
    before = sorted(scene.root.iterdir())
    gate = scene.make_gate(approver := FakeApprover(remember=scope), deny=("git_push",))
    scene.authorize_call(gate, "write_file", Write("a.txt"))
    scene.authorize_call(gate, "patch_file", Write("b.txt"))
    assert len(approver.requests) == 1 and sorted(scene.root.iterdir()) == before
    assert [(str(each), each.source, each.deny) for each in gate.rules] == [
        ("git_push", "settings", True),
        ("edit", scope, False),
    ]
    assert scene.get_outcome("write_file", Write("new")) == later
    for rule in gate.rules:
        gate.rules.remove_rule(rule)
    assert not list(gate.rules) and scene.get_outcome("write_file", Write("new")) == "ask"


def test_two_sessions_keep_each_others_rules(scene):
    first, second = scene.make_gate(), scene.make_gate()
    first.rules.add_rules(["edit"], "workspace")
    second.rules.add_rules(["git_commit"], "workspace")
    assert [str(each) for each in scene.make_gate().rules] == ["edit", "git_commit"]


def test_a_rule_that_cannot_be_saved_applies_to_the_session(scene):
    (scene.home / ".minillm").write_text("in the way")
    gate = scene.make_gate(FakeApprover(remember="workspace"))
    scene.authorize_call(gate, "write_file", Write("a.txt"))
    assert [each.source for each in gate.rules] == ["session"]


@pytest.mark.parametrize("text", ["{", '{"version": 2, "allow": []}', '{"version": 1, "allow": ["a b"]}'])
def test_a_corrupt_rule_file_is_named_in_the_error(scene, text):
    path = Workspace(scene.root).state_directory / "permissions.json"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    with pytest.raises(UsageError, match=r"permissions\.json"):
        scene.make_gate()


def test_a_preview_is_built_only_for_an_approval_request(scene):
    scene.authorize_call(scene.make_gate(FakeApprover(), profile="auto"), "tool", Write("a.txt", raise_no_match))
    with pytest.raises(PermissionDeniedError):
        scene.authorize_call(scene.make_gate(), "tool", Write("a.txt", raise_no_match))
    with pytest.raises(ToolError, match="nearest"):
        scene.authorize_call(scene.make_gate(FakeApprover()), "tool", Write("a.txt", raise_no_match))


@pytest.mark.parametrize("path", [".env", "out/diary.txt"])
def test_a_failed_preview_does_not_quote_a_protected_file(scene, path):
    with pytest.raises(PermissionDeniedError) as caught:
        scene.authorize_call(scene.make_gate(FakeApprover(allow=False)), "tool", Write(path, raise_no_match))
    assert "swordfish" not in str(caught.value)


def test_a_truncated_preview_reports_the_omitted_length(scene):
    scene.authorize_call(
        scene.make_gate(approver := FakeApprover(), diff_preview_limit=10), "tool", Write("a.txt", lambda: "+" * 1510)
    )
    assert approver.requests[0].diff.startswith("+" * 10 + "\n[1,500 more characters")


def test_switching_to_plan_mode_overrides_a_pending_approval(scene):
    gate = scene.make_gate(FakeApprover(on_request=lambda: setattr(gate, "plan_mode", True)))
    with pytest.raises(PermissionDeniedError, match="plan mode"):
        scene.authorize_call(gate, "tool", Write("a.txt"))


def test_a_symlink_retargeted_during_approval_prompts_again(scene):
    def retarget_symlink():
        (scene.root / "innocent").unlink()
        (scene.root / "innocent").symlink_to("keys/server.key")

    scene.authorize_call(
        scene.make_gate(approver := FakeApprover(on_request=retarget_symlink)), "read_file", Read("innocent")
    )
    assert [each.rules for each in approver.requests] == [("read_file(.env)",), ("read_file(keys/server.key)",)]


def test_yolo_does_not_load_the_grammar(scene):
    program = """
import asyncio, sys
from orchestrator.config.settings import Settings
from orchestrator.permissions.gate import Gate
from orchestrator.protocol.effects import Run
from orchestrator.workspace.paths import Workspace
asyncio.run(Gate(Workspace("."), Settings(), None, yolo=True).authorize_call("run_command", "ls", [Run("ls")]))
assert "tree_sitter" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
