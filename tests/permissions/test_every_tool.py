"""Every registered tool under every profile, through the real executor. A new tool needs a row here."""

from copy import copy

import pytest

from orchestrator.protocol.approval import Answer
from orchestrator.sandbox.bubblewrap import probe_sandbox

UNRESTRICTED = "yes yes yes yes"
EDIT = "ask ask yes no"
REQUIRES_APPROVAL = "ask ask ask no"
READ_ONLY_COMMAND = "ask yes yes no"
COMMAND = REQUIRES_APPROVAL if probe_sandbox() else "ask ask yes no"
URL = "https://docs.example/page"
FILE = {"path": "a.txt"}

TABLE = [
    ("read_file", FILE, UNRESTRICTED),
    ("read_file", {"path": ".env"}, REQUIRES_APPROVAL),
    ("read_json", FILE, UNRESTRICTED),
    ("list_directory", {}, UNRESTRICTED),
    ("tree", {}, UNRESTRICTED),
    ("file_info", FILE, UNRESTRICTED),
    ("diff_files", {"file_a": "a.txt", "file_b": "b.txt"}, UNRESTRICTED),
    ("diff_files", {"file_a": "a.txt", "file_b": ".env"}, REQUIRES_APPROVAL),
    ("view_image", FILE, UNRESTRICTED),
    ("write_file", {"path": "new.txt", "content": "x"}, EDIT),
    ("append_to_file", FILE | {"content": "x"}, EDIT),
    ("replace_in_file", FILE | {"old_string": "alpha", "new_string": "x"}, EDIT),
    ("patch_file", FILE | {"edits": [{"start_line": 1, "end_line": 1, "new_text": "x"}]}, EDIT),
    ("move_file", {"source": "a.txt", "destination": "c.txt"}, EDIT),
    ("move_file", {"source": "a.txt", "destination": ".git/hooks/pre-commit"}, REQUIRES_APPROVAL),
    ("delete_file", FILE, EDIT),
    ("create_directory", {"path": "new"}, EDIT),
    ("read_external_file", {"path": "~/diary.txt"}, REQUIRES_APPROVAL),
    ("import_external_file", {"source": "~/diary.txt", "destination": "c.txt"}, REQUIRES_APPROVAL),
    ("search_files", {"pattern": "x", "path": "."}, UNRESTRICTED),
    ("find_files", {"pattern": "*", "path": "."}, UNRESTRICTED),
    ("smart_context_search", {"query": "x", "path": "."}, UNRESTRICTED),
    ("summarize_code", FILE, UNRESTRICTED),
    ("count_tokens_estimate", FILE, UNRESTRICTED),
    ("read_symbol", {"name": "f", "path": "."}, UNRESTRICTED),
    ("find_references", {"name": "f"}, UNRESTRICTED),
    ("replace_symbol", {"name": "f", "new_source": "f = 1"}, EDIT),
    ("rename_symbol", {"name": "f", "new_name": "g"}, EDIT),
    ("git_status", {}, UNRESTRICTED),
    ("git_log", {}, UNRESTRICTED),
    ("git_show", {"ref": "HEAD"}, UNRESTRICTED),
    ("git_diff", {}, UNRESTRICTED),
    ("git_diff_between", {"ref_a": "HEAD", "ref_b": "HEAD"}, UNRESTRICTED),
    ("git_branch", {}, UNRESTRICTED),
    ("git_blame", FILE, UNRESTRICTED),
    ("git_search", {"query": "x"}, UNRESTRICTED),
    ("git_credential_check", {}, UNRESTRICTED),
    ("git_init", {}, REQUIRES_APPROVAL),
    ("git_commit", {"message": "x"}, REQUIRES_APPROVAL),
    ("git_checkout", {"target": "topic", "create": True}, REQUIRES_APPROVAL),
    ("git_branch_delete", {"name": "topic"}, REQUIRES_APPROVAL),
    ("git_stash", {"action": "list"}, UNRESTRICTED),
    ("git_stash", {"action": "push"}, REQUIRES_APPROVAL),
    ("git_reset", {}, REQUIRES_APPROVAL),
    ("git_tag", {}, UNRESTRICTED),
    ("git_tag", {"action": "create", "name": "v1"}, REQUIRES_APPROVAL),
    ("git_remote", {}, UNRESTRICTED),
    ("git_remote", {"action": "add", "name": "other", "url": URL}, REQUIRES_APPROVAL),
    ("git_fetch", {}, REQUIRES_APPROVAL),
    ("git_pull", {}, REQUIRES_APPROVAL),
    ("git_push", {}, REQUIRES_APPROVAL),
    ("git_clone", {"url": URL}, REQUIRES_APPROVAL),
    ("github_api", {"endpoint": "user"}, REQUIRES_APPROVAL),
    ("github_api", {"endpoint": "user", "method": "PATCH"}, REQUIRES_APPROVAL),
    ("web_search", {"query": "x"}, UNRESTRICTED),
    ("web_search_news", {"query": "x"}, UNRESTRICTED),
    ("web_search_images", {"query": "x"}, UNRESTRICTED),
    ("read_url", {"url": URL}, REQUIRES_APPROVAL),
    ("download_url", {"url": URL, "path": "page.html"}, REQUIRES_APPROVAL),
    ("generate_image", {"prompt": "x", "save_path": "x.png"}, EDIT),
    ("run_command", {"command": "ls"}, READ_ONLY_COMMAND),
    ("run_command", {"command": "make"}, COMMAND),
    ("run_command", {"command": "make", "unsandboxed": True}, REQUIRES_APPROVAL),
    ("run_diagnostics", {"command": "make"}, COMMAND),
    ("env_info", {}, UNRESTRICTED),
    ("list_processes", {}, UNRESTRICTED),
    ("read_job", {"job": 1}, UNRESTRICTED),
    ("stop_job", {"job": 1}, UNRESTRICTED),
    ("update_checklist", {"steps": []}, UNRESTRICTED),
    ("load_skill", {"name": "x"}, UNRESTRICTED),
    ("find_tools", {"query": "x"}, UNRESTRICTED),
    ("delegate", {"task": "x"}, UNRESTRICTED),  # The sub-agent's own calls pass the same gate.
]


@pytest.fixture
def get_outcomes(scene, tools):
    """A function that returns a call's outcome under each profile. The tool is stubbed, so it has no effects."""
    scene.commit_paths("a.txt", "b.txt")
    scene.run_git("remote", "add", "origin", URL)
    requests = []

    async def refuse_request(request):
        requests.append(request)
        return Answer(allow=False)

    (tools.root / "a.py").write_text("def f(): ...\n")
    tools.restart_controller(yolo=False, approver=refuse_request)
    tools("read_file", path="a.txt")

    def get_outcome(name, arguments, profile):
        requests.clear()
        tools.scope.gate.profile = profile
        result = tools(name, **arguments)
        if result.summary == "refused":
            return "ask" if requests else "no"
        return "yes" if result.text == "ran" else result.text

    def get_outcomes(name, arguments):
        registry = tools.services.registry
        stub = copy(registry.get_tool(name))
        stub.validate_arguments(arguments)  # This reads the signature, while the function is the real one.
        stub.function = lambda **_: "ran"
        registry.add_tool(stub)
        return " ".join(get_outcome(name, arguments, profile) for profile in ("strict", "dev", "auto", "ci"))

    return get_outcomes


def test_every_registered_tool_has_a_row(tools):
    assert set(tools.services.registry.names) == {name for name, _, _ in TABLE}


@pytest.mark.parametrize(("name", "arguments", "row"), TABLE, ids=[row[0] for row in TABLE])
def test_a_tool_under_each_profile(get_outcomes, name, arguments, row):
    assert get_outcomes(name, arguments) == row
    if "path" in arguments:
        assert get_outcomes(name, arguments | {"path": "out/diary.txt"}) == REQUIRES_APPROVAL
