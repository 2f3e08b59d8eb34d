import os
import shutil
import stat

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.protocol.errors import UsageError
from tests.support.server import make_call
from tests.support.worker import TurnDriver, read_tree


def read_git_state(root):
    return read_tree(root / ".git") | {path: path.read_bytes() for path in (root / ".git").rglob("*") if path.is_file()}


@pytest.fixture
def worker(tools):
    worker = TurnDriver(tools)
    worker.run_as_user(
        "mkdir d; for f in a b d/c 'ü x'; do echo $f > \"$f\"; done; echo ignored > .gitignore; chmod +x b"
    )
    return worker


@pytest.fixture
def repository(worker):
    worker.run_as_user("git init -q && git add . && git commit -qm start && echo dirty >> a && echo new > untracked")
    return worker


STEPS = st.sampled_from(
    [
        "echo more >> a",
        "rm -f b untracked",
        "rm -rf d",
        "mkdir -p e/f; echo x > e/f/g",
        "mv 'ü x' $'bad\\xff'",
        "chmod +x a",
        "rm -rf d; echo now a file > d",
        "rm -f a; mkdir -p a; echo inner > a/b",
        "git checkout -- .",
        ("write_file", {"path": "p/q/new", "content": "text"}),
        ("append_to_file", {"path": "a", "content": "appended\n"}),
        ("move_file", {"source": "d", "destination": "moved"}),
        ("delete_file", {"path": "b"}),
    ]
)


@pytest.mark.parametrize("kind", ["worker", "repository"])
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(turns=st.lists(st.lists(STEPS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_rewind_and_redo_restore_every_file(request, kind, turns):
    worker = request.getfixturevalue(kind)
    before, first = read_tree(worker.root), len(worker.tools.controller.session.timeline.turns)
    for steps in turns:
        worker.run_turn(*steps)
    after, turn = read_tree(worker.root), worker.session.timeline.turns[first].number
    outcome = worker.rewind_to_turn_number(turn)
    assert outcome.is_complete and read_tree(worker.root) == before, str(outcome)
    assert worker.redo_last_turn().is_complete and read_tree(worker.root) == after
    worker.rewind_to_turn_number(turn)


def test_undo_reverts_one_turn_at_a_time_without_modifying_git(repository):
    start = read_tree(repository.root)
    repository.run_turn("echo one > b; ln -s b link; git add b; git commit -qm agent")
    middle = read_tree(repository.root)
    repository.run_turn("true")
    repository.run_turn("echo two > b")
    git = read_git_state(repository.root)
    assert "+two" in repository.format_diff()
    repository.undo_last_turn()
    assert read_tree(repository.root) == middle
    repository.undo_last_turn()
    assert read_tree(repository.root) == start and read_git_state(repository.root) == git
    with pytest.raises(UsageError, match="nothing to undo"):
        repository.undo_last_turn()


def test_user_writes_between_or_after_commands_are_preserved(repository):
    repository.run_turn()
    repository.tools("run_command", command="echo agent > b; echo agent > a")
    repository.flush()
    repository.run_as_user("echo mine > d/c; echo mine > b")
    repository.tools("run_command", command="echo agent >> b")
    repository.flush()
    repository.run_as_user("echo mine > a")
    assert set(repository.undo_last_turn().conflicts) == {"a", "b"}
    assert [(repository.root / name).read_text() for name in ("a", "b", "d/c")] == ["mine\n"] * 3


@pytest.mark.parametrize("kind", ["worker", "repository"])
def test_a_file_that_stops_being_ignored_is_not_treated_as_new(request, kind):
    worker = request.getfixturevalue(kind)
    worker.run_as_user("echo precious > ignored")
    worker.run_turn("rm .gitignore")
    worker.undo_last_turn()
    assert (worker.root / "ignored").read_text() == "precious\n" and (worker.root / ".gitignore").exists()


def test_undo_does_not_write_through_a_new_link(worker, home):
    worker.run_turn(("delete_file", {"path": "d/c"}))
    shutil.rmtree(worker.root / "d")
    (worker.root / "d").symlink_to(home)
    assert "link" in worker.undo_last_turn().conflicts["d/c"] and not (home / "c").exists()


def test_unsaved_content_causes_a_warning(worker, home):
    worker.run_as_user("truncate -s 30M huge")
    worker.run_turn("rm huge")
    assert "huge cannot be undone" in worker.warnings
    shutil.rmtree(home / ".minillm/undo")
    (home / ".minillm/undo").touch()
    worker.run_turn("echo changed > a")
    assert "commands change here cannot be undone" in worker.warnings and (worker.root / "a").read_text() == "changed\n"


def test_the_blob_store_stays_within_its_capacity(worker, home):
    worker.tools.restart_controller(undo_store_mb=1)
    for _ in range(8):
        worker.run_turn("head -c 300000 /dev/urandom > a")
    assert sum(path.stat().st_size for path in (home / ".minillm/undo").iterdir()) <= 2**20
    assert worker.undo_last_turn().is_complete
    assert "not kept" in str(worker.rewind_to_turn_number(2))


def test_undo_and_redo_work_after_a_restart_in_a_repository_subdirectory(user):
    inner = user.write("app/a.txt", "one\n")
    user.commit_all()
    user.server.script = [make_call("run_command", command="echo two > a.txt")]
    user.run("-p", "change it", "--yolo", cwd=inner.parent)
    user.run("-p", "only a question", cwd=inner.parent)
    assert "a.txt" in user.run("undo", cwd=inner.parent).stdout and inner.read_text() == "one\n"
    assert "only a question" in user.run("-p", "and now?", "-c", cwd=inner.parent).requests_json
    user.run("undo", "--redo", cwd=inner.parent)
    assert inner.read_text() == "two\n"


@pytest.mark.parametrize("kind", ["worker", "repository"])
def test_data_moved_out_of_an_ignored_directory_is_not_deleted(request, kind):
    worker = request.getfixturevalue(kind)
    worker.run_as_user("mkdir ignored; echo only > ignored/x; touch -d yesterday ignored/x b")
    worker.run_turn("x=ignored/x; mv $x rescued; mv b renamed")
    assert worker.undo_last_turn().unattributed == ["rescued"]
    assert [(worker.root / name).exists() for name in ("rescued", "renamed", "b")] == [True, False, True]


def test_a_file_tool_straight_after_a_command_is_undone_in_order(repository):
    before = read_tree(repository.root)
    reverting_edit = ("replace_in_file", {"path": "b", "old_string": "B", "new_string": "b"})
    repository.run_turn("echo t > scratch; echo B > b", ("delete_file", {"path": "scratch"}), reverting_edit)
    assert repository.undo_last_turn().is_complete and read_tree(repository.root) == before


def test_line_endings_modes_and_skip_worktree_content_are_restored(worker):
    worker.run_as_user(
        r"echo '* text=auto' > .gitattributes; printf '1\r\n2\r\n' > a; chmod 600 a; git init -q; git add ."
    )
    worker.run_as_user("git commit -qm start; git update-index --skip-worktree b; echo local > b")
    before = read_tree(worker.root)
    worker.run_turn("sed -i s/1/one/ a; echo bad > b")
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == before


def test_one_added_byte_per_line_is_not_treated_as_a_line_ending_conversion(repository):
    before = read_tree(repository.root)
    repository.run_turn("echo bb > b; touch -d yesterday b; git commit -qm longer b")
    assert repository.undo_last_turn().is_complete and read_tree(repository.root) == before


def test_line_endings_are_restored_for_many_files(worker):
    worker.run_as_user(r"echo '* text=auto' > .gitattributes; for n in $(seq 600); do printf '1\r\n' > d/$n; done")
    worker.run_as_user("touch -d yesterday d/*; git init -q; git add .; git commit -qm start")
    before = read_tree(worker.root)
    worker.run_turn("rm -r d")
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == before


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("step", ["rm -r d", "chmod -R 777 d", ("move_file", {"source": "d", "destination": "e"})])
def test_modes_of_directories_and_clean_tracked_files_are_restored(repository, step):
    repository.run_as_user("chmod 700 d; chmod 600 d/c; sleep 0.05")
    repository.run_turn(step)
    assert repository.undo_last_turn().is_complete
    assert (get_mode(repository.root / "d"), get_mode(repository.root / "d/c")) == (0o700, 0o600)


def test_a_mode_that_the_user_set_after_an_edit_is_kept(worker):
    worker.run_turn(("append_to_file", {"path": "a", "content": "more\n"}))
    worker.run_as_user("chmod 600 a")
    worker.undo_last_turn()
    assert (worker.root / "a").read_text() == "a\n" and get_mode(worker.root / "a") == 0o600


@pytest.mark.parametrize("step", ["mv a moved", ("move_file", {"source": "a", "destination": "moved"})])
def test_undoing_a_move_keeps_hard_links_and_needs_no_copy(worker, step):
    worker.run_as_user("truncate -s 30M a; ln a twin")
    worker.run_turn(step)
    assert worker.undo_last_turn().is_complete and (worker.root / "a").samefile(worker.root / "twin")


def test_the_owner_of_a_deleted_file_is_restored(repository):
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getgroups()[-1])
    os.chown(repository.root / "b", *owner)
    repository.run_turn("rm b")
    repository.undo_last_turn()
    status = (repository.root / "b").stat()
    assert (status.st_uid, status.st_gid) == owner


def test_an_ignored_directory_that_a_command_names_is_covered(repository):
    repository.run_as_user("mkdir ignored; echo rows > ignored/data")
    repository.run_turn("rm -r ignored")
    assert repository.undo_last_turn().is_complete and (repository.root / "ignored/data").read_text() == "rows\n"


def test_a_redo_that_conflicts_can_be_repeated_later(worker):
    worker.run_turn("echo agent > a")
    worker.undo_last_turn()
    worker.run_as_user("echo mine > a")
    assert worker.redo_last_turn().is_failure and (worker.root / "a").read_text() == "mine\n"
    worker.run_as_user("echo a > a")
    assert worker.redo_last_turn().is_complete and (worker.root / "a").read_text() == "agent\n"


def test_content_that_a_clean_filter_drops_is_restored(worker):
    worker.run_as_user(
        "git init -q; git config filter.strip.clean 'grep -v output'; echo 'c filter=strip' > .gitattributes;"
        "echo output >> d/c; git add .; git commit -qm start; sleep 0.05"
    )
    worker.run_turn("echo replaced > d/c")
    assert worker.undo_last_turn().is_complete and (worker.root / "d/c").read_text() == "d/c\noutput\n"


@pytest.mark.parametrize("kind", ["worker", "repository"])
def test_a_directory_that_was_replaced_by_a_link_to_its_new_name_is_restored(request, kind):
    worker = request.getfixturevalue(kind)
    before = read_tree(worker.root)
    worker.run_turn("mv d e; ln -s e d")
    after = read_tree(worker.root)
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == before
    assert worker.redo_last_turn().is_complete and read_tree(worker.root) == after


def test_a_new_cache_directory_is_neither_a_step_nor_an_omission(repository):
    repository.run_as_user("echo 'mkdir -p .x_cache/1; cd .x_cache; echo \\* > .gitignore; : > CACHEDIR.TAG' > run.sh")
    repository.run_turn("rm b")
    repository.run_turn("sh run.sh")
    repository.run_turn("sh run.sh")
    assert repository.undo_last_turn().is_complete and (repository.root / "b").exists()


def test_over_the_checkpoint_limit_only_actual_changes_are_reported(worker, monkeypatch):
    monkeypatch.setattr("orchestrator.sessions.undo.snapshot_taker.MAX_UNDO_FILE_COUNT", 3)
    worker.run_as_user("echo 'echo more >> b' > run.sh")
    worker.run_turn("echo changed > a; sh run.sh")
    worker.run_turn("python3 -c pass")
    outcome = worker.undo_last_turn()
    assert outcome.omissions == ["The changes to b cannot be undone: no copy was kept."]
    assert (worker.root / "a").read_text() == "a\n" and not worker.warnings


def test_clean_files_are_restored_across_several_batches(worker, monkeypatch):
    monkeypatch.setattr("orchestrator.sessions.undo.repository.BATCH_OBJECT_COUNT", 2)
    worker.run_as_user("cp a twin; : > empty; ln -s a link; git init -q; git add .; git commit -qm start; sleep 0.05")
    before = read_tree(worker.root)
    worker.run_turn("rm -r a b d twin empty link")
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == before


@pytest.mark.parametrize("change", ["rm -r ~/.minillm/undo", "cp -p a ~/old; echo z > a; touch -r ~/old a"])
def test_a_file_from_an_earlier_snapshot_is_saved_again_if_evicted_or_edited(worker, monkeypatch, change):
    monkeypatch.setattr("orchestrator.sessions.undo.blobs.TIMESTAMP_RESOLUTION_SECONDS", 0.02)
    worker.run_as_user("sleep 0.05")
    worker.run_turn("echo x > first")
    worker.run_as_user(change)
    expected = read_tree(worker.root)
    worker.run_turn("rm a")
    worker.undo_last_turn()
    assert read_tree(worker.root) == expected


@pytest.mark.parametrize(
    "user_command",
    [
        "echo mine > b; echo mine > fresh",
        "echo mine > b; git commit -qam mine",
        "mkdir fresh; cd fresh; echo inner > x; git init -q; git add .; git commit -qm inner",
        "echo mine > ignored; : > .gitignore",
    ],
)
def test_what_the_user_writes_between_two_commands_is_restored_after_the_second(repository, user_command):
    repository.run_turn("echo agent > first")
    repository.run_as_user(f"{user_command}; sleep 0.05")
    expected = {name: content for name, content in read_tree(repository.root).items() if name != "first"}
    repository.tools("run_command", command="for f in b fresh fresh/x ignored; do [ ! -f $f ] || rm $f; done")
    assert repository.undo_last_turn().is_complete and read_tree(repository.root) == expected
