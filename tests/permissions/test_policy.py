from pathlib import PurePath

import pytest

from orchestrator.protocol.effects import Fetch, GitChange, McpCall, Read, Remove, Run, Unknown, WebSearch, Write
from orchestrator.protocol.errors import PermissionDeniedError, ToolError, UsageError
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.sensitive import is_secret

PROFILES = ("strict", "dev", "auto", "ci")
REQUIRES_APPROVAL = "ask ask ask no"
TABLE = [
    (Read("a.txt"), "yes yes yes yes"),
    (Read(".env.example"), "yes yes yes yes"),
    (Read(".git/config"), "yes yes yes yes"),
    (WebSearch(), "yes yes yes yes"),
    (Write("new/file"), "ask ask yes no"),
    (Write(".gitignore"), "ask ask yes no"),
    (Remove("src"), "ask ask yes no"),
    (Remove("out"), "ask ask yes no"),
    (Run("ls src"), "ask yes yes no"),
    (Run("make"), REQUIRES_APPROVAL),
    (Run("ls", cwd="out"), REQUIRES_APPROVAL),
    (Run("pytest", cwd=".."), REQUIRES_APPROVAL),
    (GitChange("git commit"), REQUIRES_APPROVAL),
    (Fetch("https://docs.example/page"), REQUIRES_APPROVAL),
    (Fetch("file:///etc/hostname"), REQUIRES_APPROVAL),
    (Read("../elsewhere"), REQUIRES_APPROVAL),
    (Read("~/diary.txt"), REQUIRES_APPROVAL),
    (Read("out/diary.txt"), REQUIRES_APPROVAL),
    (Read(".env"), REQUIRES_APPROVAL),
    (Read("innocent"), REQUIRES_APPROVAL),
    (Write("out/a*b [1]"), REQUIRES_APPROVAL),
    (Write(".env"), REQUIRES_APPROVAL),
    (Remove(".env"), REQUIRES_APPROVAL),
    (Remove("keys"), REQUIRES_APPROVAL),
    (Remove("."), REQUIRES_APPROVAL),
    (Write(".git/hooks/pre-commit"), REQUIRES_APPROVAL),
    (Write("src/../.GIT/config"), REQUIRES_APPROVAL),
    (Write("vendor/.git"), REQUIRES_APPROVAL),
    (Write(".minillm/tools/mine.py"), REQUIRES_APPROVAL),
    (Write(".pre-commit-config.yaml"), REQUIRES_APPROVAL),
    (McpCall("notes", "allow"), "yes yes yes no"),
    (McpCall("notes", "destructive"), REQUIRES_APPROVAL),
    (McpCall("notes", "deny"), "no no no no"),
    (Unknown(), REQUIRES_APPROVAL),
]


@pytest.mark.parametrize(("effect", "row"), TABLE, ids=str)
def test_the_permission_table(scene, effect, row):
    assert [scene.get_outcome("tool", effect, profile=each) for each in PROFILES] == row.split()


@pytest.mark.parametrize(("effect", "row"), TABLE, ids=str)
def test_yolo_approves_prompts_but_not_denials(scene, effect, row):
    outcomes = [scene.get_outcome("tool", effect, profile=each, yolo=True) for each in PROFILES]
    assert outcomes == row.replace("ask", "yes").split()


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("effect", [effect for effect, _ in TABLE], ids=str)
def test_a_refusal_names_rules_that_allow_the_call_if_any_would(scene, effect, profile):
    try:
        scene.authorize_call(scene.make_gate(profile=profile), "tool", effect)
    except PermissionDeniedError as refusal:
        is_final = scene.get_outcome("tool", effect, profile=profile) == "no" and "docs.example" not in str(effect)
        assert bool(refusal.rules) != is_final
        assert scene.get_outcome("tool", effect, profile=profile, allow=refusal.rules) == ("no" if is_final else "yes")


@pytest.mark.parametrize(
    ("rule", "tool", "effect", "expected"),
    [
        ("edit", "patch_file", Write("src/main.py"), "yes"),
        ("edit", "delete_file", Remove("src"), "yes"),
        ("edit", "write_file", Write(".git/config"), "ask"),
        ("edit", "write_file", Write("out/new"), "ask"),
        ("edit", "move_file", Remove(".env"), "ask"),
        ("edit(*)", "write_file", Write(".minillm/config.json"), "ask"),
        ("edit(*)", "write_file", Write("../new"), "ask"),
        ("edit(out/*)", "write_file", Write("out/new"), "ask"),
        ("edit(src/*)", "write_file", Write("src/deep/new"), "yes"),
        ("edit(src/*)", "write_file", Write("src/../new"), "ask"),
        ("edit(.git/info/*)", "write_file", Write(".git/info/exclude"), "yes"),
        ("write_file", "write_file", Write("new"), "yes"),
        ("write_file", "write_file", Write("out/new"), "ask"),
        ("write_file", "delete_file", Remove("a.txt"), "ask"),
        ("read_external_file", "read_external_file", Read("~/diary.txt"), "yes"),
        ("read_external_file", "read_external_file", Read("~/.ssh/id_rsa"), "ask"),
        ("read_file(~/*)", "read_json", Read("out/diary.txt"), "yes"),
        ("read_file(*)", "read_file", Read(".env"), "ask"),
        ("read_file(*.key)", "read_file", Read("keys/server.key"), "yes"),
        ("read_file(.env)", "write_file", Write(".env"), "ask"),
        ("read_url(docs.example)", "download_url", Fetch("HTTPS://Docs.Example.:8443/x"), "yes"),
        ("read_url(docs.example)", "git_fetch", Fetch("git@docs.example:team/repo.git"), "yes"),
        ("read_url(docs.example)", "read_url", Fetch("https://docs.example.other.example/"), "ask"),
        ("read_url(docs.example)", "read_url", Fetch("https://docs.example@other.example/"), "ask"),
        ("read_url(docs.example)", "read_url", Fetch("https://sub.docs.example/"), "ask"),
        ("read_url(*.example)", "read_url", Fetch("https://other.test/a.example"), "ask"),
        ("read_url(docs.example:81)", "read_url", Fetch("http://docs.example:82/"), "ask"),
        ("run_command(make *)", "run_diagnostics", Run("make lint"), "yes"),
        ("run_command(make *)", "run_command", Run("make", cwd="out"), "ask"),
        ("run_command(make)", "run_command", Run("make", cwd="out"), "ask"),
        ("run_command", "run_command", Run("make $(date) > log"), "yes"),
        ("notes__*", "notes__add", McpCall("notes", "destructive"), "yes"),
        ("notes__add", "notes__add", McpCall("notes", "deny"), "no"),
    ],
    ids=str,
)
def test_allow_rule_matching(scene, rule, tool, effect, expected):
    assert scene.get_outcome(tool, effect, allow=(rule,)) == expected


@pytest.mark.parametrize(
    ("rule", "tool", "effect", "expected"),
    [
        ("run_command", "run_diagnostics", Run("ls"), "no"),
        ("run_diagnostics(rm *)", "run_command", Run("rm a.txt"), "no"),
        ("read_file(private/*)", "read_json", Read("src/../PRIVATE/plan.txt"), "no"),
        ("read_file(private)", "move_file", Remove("private/plan.txt"), "no"),
        ("read_file(plan.txt)", "move_file", Remove("private"), "no"),
        ("read_file(private/*)", "read_file", Read("a.txt"), "yes"),
        ("read_file(.env)", "read_file", Read("innocent"), "no"),
        ("read_file(out/*)", "read_file", Read("~/diary.txt"), "no"),
        ("write_file(src/*)", "patch_file", Write("src/main.py"), "no"),
        ("write_file(src/*)", "read_file", Read("src/main.py"), "yes"),
        ("delete_file", "run_command", Run("rm a.txt"), "no"),
        ("read_url(*.example)", "download_url", Fetch("https://docs.example/"), "no"),
        ("read_url(docs.example)", "run_command", Run("curl https://docs.example/x"), "no"),
        ("git_push", "run_command", Run("git -C . push"), "no"),
        ("git_push", "run_command", Run("git pull"), "yes"),
        ("run_command(git push *)", "git_push", GitChange("push to origin"), "no"),
        ("web_search", "web_search", WebSearch(), "no"),
    ],
    ids=str,
)
def test_a_deny_rule_matches_by_effect_and_takes_precedence(scene, rule, tool, effect, expected):
    assert scene.get_outcome(tool, effect, deny=(rule,), allow=(tool,), yolo=True) == expected


def test_denied_files_are_hidden_from_searches(scene):
    gate = scene.make_gate(deny=("read_file(private)",))
    assert gate.is_path_hidden(scene.root / "private/plan.txt") and not gate.is_path_hidden(scene.root / "a.txt")


@pytest.mark.parametrize(
    "effect",
    [Write("a.txt"), Remove("a.txt"), Run("make"), Run("ls > list"), GitChange("x"), McpCall("x", "allow"), Unknown()],
    ids=str,
)
def test_plan_mode_refuses_every_change(scene, effect):
    assert scene.get_outcome("tool", effect, plan_mode=True, yolo=True, allow=("tool",), profile="auto") == "no"


def test_plan_mode_applies_the_profile_to_reads(scene):
    reads = Read("a.txt"), Run("cd src && ls | head"), Fetch("https://docs.example")
    assert [scene.get_outcome("tool", each, plan_mode=True) for each in reads] == ["yes", "ask", "ask"]
    assert [scene.get_outcome("tool", each, plan_mode=True, profile="dev") for each in reads] == ["yes", "yes", "ask"]


def test_accept_edits_covers_only_unprotected_workspace_files(scene):
    effects = Write("a.txt"), Write(".git/config"), Write("out/new"), Run("touch new")
    assert [scene.get_outcome("tool", each, accept_edits=True) for each in effects] == ["yes", "ask", "ask", "ask"]
    assert scene.get_outcome("tool", Write("a.txt"), accept_edits=True, profile="ci") == "no"


def test_the_verdict_distinguishes_profile_from_approval(scene):
    gate = scene.make_gate(profile="dev", allow=("run_command(make)",))
    outcomes = [gate.evaluate_call("run_command", "", [Run(each)]).outcome for each in ("ls", "ls && make")]
    assert outcomes == ["by profile", "by approval"]


def test_the_target_of_a_protected_symlink_is_protected(scene):
    (scene.root / ".minillm").symlink_to("src")
    assert scene.get_outcome("tool", Write("src/config.json"), profile="auto") == "ask"


def test_a_deny_rule_follows_a_symlink_that_is_created_or_retargeted_later(scene):
    gate = scene.make_gate(deny=["read_file(keys/current/*.txt)", "read_file(*.LOG)", "run_command(rm *)"])
    paths = [scene.root / name for name in ("a.txt", "private/plan.txt", "src/run.log")]
    assert list(map(gate.is_path_hidden, paths)) == [False, False, True]
    (link := scene.root / "keys/current").symlink_to("../private")
    assert list(map(gate.is_path_hidden, paths)) == [False, True, True]
    link.unlink()
    link.symlink_to("../src")
    assert list(map(gate.is_path_hidden, paths)) == [False, False, True]


def test_only_spilled_output_is_readable_in_the_state_directory(scene):
    state = Workspace(scene.root).state_directory
    assert scene.get_outcome("tool", Read(str(state / "output/1.txt")), profile="ci") == "yes"
    assert scene.get_outcome("tool", Read(str(state / "output/../permissions.json"))) == "ask"
    assert scene.get_outcome("tool", Write(str(state / "output/1.txt")), profile="auto") == "ask"


@pytest.mark.parametrize(
    "rule", ["", "run_command(", "run_command()", "git push", "(ls)", "read_url(https://a.example)"]
)
@pytest.mark.parametrize("key", ["allow", "deny"])
def test_a_malformed_rule_is_named(scene, key, rule):
    with pytest.raises(UsageError) as caught:
        scene.make_gate(**{key: (rule,)})
    assert f"{key} rule {rule!r}" in str(caught.value)


@pytest.mark.parametrize("effect", [Read("a\0b"), Fetch("http://"), Fetch("http://[x"), Run("ls \ud800")], ids=ascii)
def test_a_bad_argument_is_an_error_for_the_model(scene, effect):
    with pytest.raises(ToolError):
        scene.authorize_call(scene.make_gate(), "tool", effect)


def test_secret_file_name_detection():
    secret = ".env .ENV .env.local prod.env id_rsa id_ed25519_work tls.key privkey.pem cert-key.pem .aws/credentials"
    plain = ".env.example example.env env.py .environment id_rsa.pub cacert.pem public.pem public_key.pem credentials"
    assert [name for name in secret.split() if not is_secret(PurePath(name))] == []
    assert [name for name in plain.split() if is_secret(PurePath(name))] == []
