import pytest

from tests.support.git import Repo, expect_error, expect_success
from tests.support.tool_harness import ToolHarness

LINES = "".join(f"line {number}\n" for number in range(10))


@pytest.fixture
def repo(tools):
    repo = Repo(tools.root)
    repo.write_and_commit("First", {"a.txt": LINES, "b.txt": "one\n", "c.txt": "one\n"})
    return repo


def edit_file(tools, old, new, path="a.txt"):
    expect_success(tools("replace_in_file", path=path, old_string=old, new_string=new))


def get_changed_lines(repo, *arguments):
    lines = repo(*arguments, "--unified=0", "--format=").splitlines()
    return [line for line in lines if line.startswith(("+", "-")) and not line.startswith(("+++", "---"))]


def test_only_the_sessions_files_are_committed(tools, repo):
    repo.write({"b.txt": "staged\n"})
    repo("add", "b.txt")
    repo.write({"b.txt": "unstaged\n", "draft.txt": ""})
    edit_file(tools, "line 1", "agent")
    expect_success(tools("move_file", source="c.txt", destination="new/c, d.txt"))
    expect_success(tools("write_file", path="id_rsa", content="x"))
    assert "Left uncommitted: b.txt, draft.txt, id_rsa" in expect_success(tools("git_commit", message="Work"))
    assert repo.list_committed_paths() == ["a.txt", "c.txt", "new/c, d.txt"]
    assert repo("status", "--short") == "MM b.txt\n?? draft.txt\n?? id_rsa" and repo("show", ":b.txt") == "staged"
    assert "Nothing to commit" in expect_error(tools("git_commit", message="Again"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_sessions_hunks_are_committed(tools, repo, newline):
    repo("config", "core.autocrlf", "input")
    staged = LINES.replace("line 0", "staged").replace("\n", newline)
    repo.write({"a.txt": staged})
    repo("add", "a.txt")
    repo.write({"a.txt": staged.replace("line 9", "unstaged")})
    (repo.root / "a.txt").chmod(0o755)
    for number in (3, 6):
        edit_file(tools, f"line {number}", "agent")
        assert "Left uncommitted: a.txt" in expect_success(tools("git_commit", message="Work"))
        assert get_changed_lines(repo, "show") == [f"-line {number}", "+agent"]
        assert get_changed_lines(repo, "diff", "--cached") == ["-line 0", "+staged"]
        assert get_changed_lines(repo, "diff") == ["-line 9", "+unstaged"]
    assert repo("ls-tree", "HEAD", "a.txt").startswith("100644")


@pytest.mark.parametrize("case", ["same line", "untracked", "written afterwards", "deleted"])
def test_inseparable_changes_are_refused(tools, repo, case):
    path = "draft.txt" if case == "untracked" else "a.txt"
    repo.write({path: LINES.replace("line 1", "user 1")})
    edit_file(tools, "one", "two", "b.txt")
    if case == "deleted":
        expect_success(tools("delete_file", path=path))
    else:
        edit_file(tools, "user 1" if case == "same line" else "line 5", "agent", path)
    if case == "written afterwards":
        repo.write({path: (repo.root / path).read_text() + "user\n"})
    status = repo("status", "--short")
    assert f"\n{path}: " in expect_error(tools("git_commit", message="Work"))
    assert repo("status", "--short") == status and repo("log", "--format=%s") == "First"


def test_a_line_can_be_committed_repeatedly_from_a_subdirectory(repo):
    repo.write({"sub/draft.txt": ""})
    tools = ToolHarness(repo.root / "sub")
    for content in ("1", "2", "3"):
        expect_success(tools("write_file", path="n.txt", content=content))
        expect_success(tools("git_commit", message=content))
        assert repo("show", "HEAD:sub/n.txt") == content
    expect_success(tools("delete_file", path="n.txt"))
    expect_success(tools("git_commit", message="Delete"))
    assert repo("status", "--short") == "?? sub/" and repo.list_committed_paths() == ["sub/n.txt"]
    tools.close()


def test_the_first_commit_includes_what_a_command_staged(tools):
    repo = Repo(tools.root)
    repo.write({"draft.txt": ""})
    repo("add", "draft.txt")
    expect_success(tools("run_command", command="echo x > run.sh; chmod +x run.sh; ln -s run.sh link; git add run.sh"))
    expect_success(tools("git_commit", message="Start"))
    assert repo.list_committed_paths() == ["link", "run.sh"] and repo("status", "--short") == "A  draft.txt"


def test_a_hook_can_refuse_or_amend_the_commit(tools, repo):
    repo.write_shell_script(".git/hooks/pre-commit", "grep bad a.txt && exit 1; echo formatted >> a.txt; git add a.txt")
    edit_file(tools, "line 1", "bad")
    assert "Nothing was committed" in expect_error(tools("git_commit", message="Bad"))
    assert repo("diff", "--cached") == ""
    edit_file(tools, "bad", "good")
    expect_success(tools("git_commit", message="Good"))
    assert repo("show", "HEAD:a.txt").endswith("formatted") and repo("status", "--short") == ""


def test_a_locked_index_prevents_the_commit(tools, repo):
    edit_file(tools, "line 1", "agent")
    repo.write({".git/index.lock": ""})
    expect_error(tools("git_commit", message="Work"))
    assert repo("log", "--format=%s") == "First"
