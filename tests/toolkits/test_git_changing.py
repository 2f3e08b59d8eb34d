import asyncio
import os

import pytest

from tests.support.git import Repo, expect_error, expect_success
from tests.support.tool_harness import ToolHarness
from tests.support.user import has_ended, wait_until


@pytest.fixture
def repo(tools):
    repo = Repo(tools.root)
    repo.write_and_commit("First", {"a.txt": "one\n", "b.txt": "one\n", ".env": "A=1\n"})
    return repo


def test_commit_creates_the_initial_commit(tools):
    repo = Repo(tools.root)
    repo.write({"ü *.txt": "", "ü other.txt": ""})
    assert "Left uncommitted: ü other.txt" in expect_success(
        tools("git_commit", message="--amend\n\n#1 why", files=["ü *.txt"])
    )
    assert repo.list_committed_paths() == ["ü *.txt"] and repo("log", "--format=%B") == "--amend\n\n#1 why"


def test_commit_preserves_unrelated_staged_changes(tools, repo):
    repo.write({"a.txt": "staged\n"})
    repo("add", "a.txt")
    repo.write({"a.txt": "later\n", "b.txt": "two\n", "dir/c.txt": "", "dir/.env": ""})
    assert "typo" in expect_error(tools("git_commit", message="Typo", files=["b.txt", "typo"]))
    expect_success(tools("git_commit", message="Folder", files=["dir"]))
    assert repo.list_committed_paths() == ["dir/c.txt"]
    assert "Nothing to commit" in expect_error(tools("git_commit", message="Staged"))
    assert repo("show", ":a.txt") == "staged"


def test_committing_a_secret_requires_its_path_and_approval(tools, repo):
    repo.write({".env": "A=2\n"})
    repo("add", ".env")
    assert ".env" in expect_error(tools("git_commit", message="Oops"))
    tools.restart_controller(yolo=False, allow=["git_commit"])
    assert "Refused" in expect_error(tools("git_commit", message="Meant", files=[".env"]))
    tools.restart_controller()
    expect_success(tools("git_commit", message="Meant", files=[".env"]))


def test_collapsed_pathspecs_commit_only_the_selected_files(tools, repo):
    paths = [f"new/{directory}/{number}.txt" for directory in "ab" for number in range(150)]
    repo.write(dict.fromkeys([*paths, "new/b/.env", "new/a/x.log", "stray"], "") | {".git/info/exclude": "*.log"})
    assert "ignores" in expect_error(tools("git_commit", message="Log", files=["new", "new/a/x.log"]))
    expect_success(tools("git_commit", message="Many", files=["new"]))
    assert repo.list_committed_paths() == sorted(paths)


def test_commit_accepts_a_non_utf8_filename(tools, repo):
    repo.write({os.fsdecode(b"dir/caf\xe9"): "x\n"})
    expect_success(tools("git_commit", message="Latin", files=["dir"]))
    assert repo("status", "--short") == ""


def test_a_failing_hook_is_reported_and_the_index_is_unchanged(tools, repo):
    repo.write_shell_script(".git/hooks/pre-commit", "git diff --cached -- '*.txt' | grep '^+bad' && exit 1; exit 0")
    repo.write({"a.txt": "bad\n", "new.txt": ""})
    before = repo("status", "--short")
    assert "+bad" in expect_error(tools("git_commit", message="Bad", files=["a.txt", "new.txt"]))
    assert repo("status", "--short") == before


def test_hook_output_that_resembles_progress_is_kept(tools, repo):
    lines = ["Checking files: a.txt has a tab", "Total 5 errors"]
    repo.write_shell_script(".git/hooks/pre-commit", f"echo '{lines[0]}'; echo '{lines[1]}'; exit 1")
    repo.write({"a.txt": "bad\n"})
    assert "\n".join(lines) in expect_error(tools("git_commit", message="Bad", files=["a.txt"]))


def test_an_interrupt_kills_the_hook_and_releases_the_lock(tools, repo):
    repo.write_shell_script(".git/hooks/pre-commit", "echo waiting $$; exec sleep 600")
    expect_success(tools("append_to_file", path="a.txt", content="two\n"))

    async def interrupt_commit():
        task = asyncio.create_task(tools.run_call_batch(("git_commit", {"message": "Slow"})))
        while not (messages := [each.text for each in tools.events if "waiting" in getattr(each, "text", "")]):
            assert not task.done()
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        return messages[0].split()[-1]

    pid = tools.loop.run(interrupt_commit())
    wait_until(lambda: has_ended(pid))
    assert not list(repo.root.glob(".git/*.lock"))


def test_checkout_handles_branches_and_a_detached_head(tools, repo):
    assert expect_success(tools("git_checkout", target="größe", create=True)) == "On größe"
    repo.write_and_commit("Second", {"a.txt": "two\n"})
    assert expect_success(tools("git_checkout", target="main~0")).startswith("Detached at")
    assert "größe" in expect_success(tools("git_branch"))
    assert "not fully merged" in expect_error(tools("git_branch_delete", name="größe"))
    assert "was" in expect_success(tools("git_branch_delete", name="größe", force=True))
    repo.write({"a.txt": "mine\n"})
    expect_error(tools("git_checkout", target="a.txt"))
    assert "[detached]" in expect_success(tools("git_commit", message="Kept", files=["a.txt"]))


def test_stash_reset_and_tags(tools, repo):
    repo.write({"a.txt": "two\n"})
    expect_success(tools("git_stash", message="--all"))
    assert expect_success(tools("git_stash", action="list")) == "stash@{0} On main: --all"
    assert "+two" in expect_success(tools("git_stash", action="show"))
    expect_success(tools("git_stash", action="pop"))
    assert "no stashes" in expect_error(tools("git_stash", action="drop"))
    expect_success(tools("git_commit", message="Second", files=["a.txt"]))
    expect_success(tools("git_tag", action="create", name="v1", message="Release"))
    assert expect_success(tools("git_tag")).endswith("Release")
    assert repo("rev-parse", "--short=10", "HEAD") in expect_success(tools("git_reset", target="HEAD~", mode="soft"))
    assert repo("status", "--short") == "M  a.txt"
    expect_success(tools("git_reset", mode="hard"))
    expect_success(tools("git_tag", action="delete", name="v1"))
    assert repo("status", "--short") == repo("tag") == ""


def test_tools_support_a_linked_worktree(repo, tmp_path):
    repo("worktree", "add", "-q", "-b", "side", str(tmp_path / "$HOME side"))
    tools = ToolHarness(tmp_path / "$HOME side")
    expect_success(tools("replace_in_file", path="a.txt", old_string="one", new_string="side"))
    assert expect_success(tools("git_status")).startswith("On side")
    expect_success(tools("git_commit", message="Aside"))
    assert "already" in expect_error(tools("git_checkout", target="main"))
    assert (repo("show", "side:a.txt"), repo("show", "main:a.txt")) == ("side", "one")
    tools.close()
