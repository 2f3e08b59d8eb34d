"""A snapshot that is refreshed from an earlier one, or from watched directories, must equal a new one."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from orchestrator.process.manager import build_child_environment
from orchestrator.sessions.undo import blobs, directory_cache, repository, snapshot_taker
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.snapshot_taker import SnapshotTaker
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.platform import CLOCK_TICK_SECONDS
from tests.support.worker import TurnDriver, read_tree

SETUP = """
mkdir -p d/e empty build; for f in a d/b d/e/c build/out global.log :colon.log; do echo $f > ./$f; done
echo build/ > .gitignore; echo '*.log' > ~/ignore
git init -q; git config core.excludesFile ~/ignore; git add .; git commit -qm start; echo new > untracked
"""


@pytest.fixture
def worker(tools, monkeypatch):
    monkeypatch.setattr(directory_cache, "MIN_WATCHED_DIRECTORY_COUNT", 0)
    monkeypatch.setattr(snapshot_taker, "MIN_GIT_CHECKED_PATH_COUNT", 0)
    worker = TurnDriver(tools)
    worker.run_as_user(SETUP)
    time.sleep(CLOCK_TICK_SECONDS)  # More recent files are saved, even if they are clean.
    return worker


@pytest.fixture
def taker(worker, home):
    taker = SnapshotTaker(
        worker.root, BlobStore(2**20, home / "blobs"), build_child_environment(Workspace(worker.root), ())
    )
    yield taker
    taker.directory_cache.close()


def assert_is_current(snapshot, taker):
    expected = taker.take_snapshot()
    assert (snapshot.metadata, snapshot.ignored, snapshot.heads) == (
        expected.metadata,
        expected.ignored,
        expected.heads,
    )
    assert expected.saved.items() <= snapshot.saved.items()


@pytest.mark.parametrize(
    "commands",
    [
        ["echo x >> d/b", "chmod 600 d/e/c; chmod 700 d", "echo x > empty/new; rm untracked"],
        ["mv d moved; mkdir -p d/e", "echo x > d/e/new", "echo x > moved/e/new"],
        ["mv d moved; ln -s moved d", "rm d; mkdir -p d/e", "echo x > d/e/new"],
        ["rm -r d; echo x > d", "rm d; mkdir -p d/e", "echo x > d/e/new"],
        ["ln d/b ~/link", "echo x >> ~/link"],
    ],
)
def test_a_refreshed_snapshot_has_every_change(worker, taker, commands):
    snapshot = Snapshot.from_json(taker.take_snapshot().to_json())
    for command in "true", *commands:
        worker.run_as_user(command)
        time.sleep(CLOCK_TICK_SECONDS)
        snapshot = taker.refresh_snapshot(snapshot, is_continuation=False)
        assert_is_current(snapshot, taker)


def test_changes_that_git_status_does_not_show_are_found_in_files_from_an_earlier_second(worker, taker):
    worker.run_as_user(
        "mkdir g; for f in same touched private assumed linked g/moved; do echo $f > $f; done; mkfifo pipe;"
        "touch -d @1000000000 same touched private; git add . ':!untracked'; git commit -qm more;"
        "git update-index --assume-unchanged assumed; git config core.trustCtime false"
    )
    time.sleep(1 - time.time() % 1 + 2 * CLOCK_TICK_SECONDS)
    snapshot = taker.take_snapshot()
    worker.run_as_user(
        "echo SAME > same; touch -d @1000000000 same; touch touched; chmod 600 private pipe; echo x >> assumed;"
        "ln linked ~/link; echo x >> ~/link; echo x >> untracked; mv g h; ln -s h g; rm a"
    )
    time.sleep(CLOCK_TICK_SECONDS)
    assert_is_current(taker.refresh_snapshot(snapshot, is_continuation=False), taker)


def test_a_directory_that_is_replaced_while_in_use_is_listed_again(worker, taker):
    snapshot = taker.refresh_snapshot(taker.take_snapshot(), is_continuation=True)
    descriptor = os.open(worker.root / "empty", os.O_RDONLY)
    worker.run_as_user("rmdir empty; mkdir empty; echo x > empty/new")
    snapshot = taker.refresh_snapshot(snapshot, is_continuation=True)
    os.close(descriptor)
    assert "empty/new" in snapshot.saved


@pytest.mark.parametrize(
    "command",
    [
        ": > ~/ignore",
        "echo untracked >> ~/ignore",
        "echo untracked >> .git/info/exclude",
        "git add -f build/out",
        "rm -r build; echo x > build",
        "git update-ref HEAD $(git commit-tree -m other HEAD^{tree})",
        "git init -q d",
    ],
)
def test_a_snapshot_is_not_reused_after_its_assumptions_change(worker, taker, command):
    snapshot = taker.take_snapshot()
    worker.run_as_user(command)
    assert taker.refresh_snapshot(snapshot, is_continuation=False) is None


@pytest.mark.parametrize("damage", ["true", "for f in ~/.minillm/workspaces/*/undo/*.json; do echo { > $f; done"])
def test_user_edits_between_two_processes_are_restored(worker, home, damage):
    worker.run_turn("echo agent > first")
    assert list(home.rglob("latest-snapshot.json"))
    worker.tools.restart_controller()
    shutil.rmtree(home / ".minillm/undo")
    worker.run_as_user(f"echo mine > d/b; echo mine > empty/new; chmod 600 a; {damage}")
    expected = read_tree(worker.root)
    worker.run_turn("rm -r a d empty untracked")
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == expected


@pytest.mark.parametrize("script", ["echo x >> d/e/c", "rm d/e/c"])
def test_a_script_change_in_a_watched_directory_is_recorded_when_its_call_returns(worker, home, script):
    (home / "script").write_text(script)
    worker.run_turn("true")
    worker.tools("run_command", command="true")
    worker.tools("run_command", command="sh ~/script")
    assert [each.name for each in worker.tools.controller.undo.get_turn_changes(worker.session).changes] == ["d/e/c"]


def wait_for_next_second():
    """Git compares timestamps in seconds, so the files of a snapshot's own second are always rescanned."""
    time.sleep(1 - time.time() % 1 + 2 * CLOCK_TICK_SECONDS)


def assert_command_is_undone(worker, command):
    expected = read_tree(worker.root)
    worker.run_turn(command)
    assert read_tree(worker.root) != expected
    assert worker.undo_last_turn().is_complete and read_tree(worker.root) == expected


def test_a_user_edit_is_restored_in_a_git_hook_that_has_its_own_index(worker, monkeypatch):
    wait_for_next_second()
    worker.run_turn("true")
    worker.run_as_user("cp .git/index .git/next-index")
    monkeypatch.setenv("GIT_INDEX_FILE", str(worker.root / ".git/next-index"))
    worker.run_as_user("echo mine > d/b; touch -d @1000000000 d/b; git add d/b")
    worker.tools.restart_controller()
    assert_command_is_undone(worker, "rm d/b")


def test_a_directory_that_is_moved_back_keeps_the_modes_of_its_files(worker):
    worker.run_as_user("chmod 600 d/b; touch -d @1000000000 d/b; git update-index --refresh")
    worker.run_as_user("mv d ~/original; cp -r ~/original d; chmod 644 d/b")
    wait_for_next_second()
    worker.run_turn("true")
    worker.run_as_user("rm -r d; mv ~/original d")
    assert_command_is_undone(worker, "rm d/b")


def test_files_are_saved_once_git_rejects_the_repository(worker):
    worker.run_as_user("rm -r build *.log; git add -u; git commit -qm clean --allow-empty")
    worker.run_turn("true")
    worker.run_as_user("git config core.repositoryFormatVersion 99")
    assert_command_is_undone(worker, "rm d/b")


def test_a_filter_that_is_installed_between_turns_does_not_alter_restored_content(worker, monkeypatch):
    monkeypatch.setattr(repository, "MAX_BATCHED_OBJECT_BYTES", 0)
    worker.run_turn("true")
    worker.run_as_user(
        "echo 'b filter=upper' > .git/info/attributes;"
        "git config filter.upper.clean 'tr A-Z a-z'; git config filter.upper.smudge 'tr a-z A-Z'"
    )
    assert_command_is_undone(worker, "rm d/b")


def test_a_large_file_that_is_clean_again_is_restored_from_git(worker, monkeypatch):
    for module in blobs, snapshot_taker:
        monkeypatch.setattr(module, "MAX_UNDO_FILE_BYTES", 100)
    worker.run_as_user("seq 100 > large; git add large; git commit -qm large; echo x >> large")
    worker.run_turn("true")
    worker.run_as_user("seq 100 > large")
    time.sleep(2 * CLOCK_TICK_SECONDS)
    assert_command_is_undone(worker, "rm large")


def test_touched_clean_files_do_not_evict_the_copies_of_modified_ones(worker, taker, home):
    worker.run_as_user("for n in 1 2 3; do seq $n 90000 > large$n; done; git add large?; git commit -qm large")
    time.sleep(2 * CLOCK_TICK_SECONDS)
    snapshot = taker.take_snapshot()
    worker.run_as_user("touch large?")
    time.sleep(2 * CLOCK_TICK_SECONDS)
    snapshot = taker.refresh_snapshot(snapshot, is_continuation=False) or taker.take_snapshot()
    store = BlobStore(2**20, home / "blobs")
    assert "untracked" in snapshot.saved and all(store.get_blob(each.content) for each in snapshot.saved.values())


def test_a_snapshot_is_not_reused_on_a_file_system_with_whole_second_timestamps(worker, taker):
    snapshot, read_status = taker.take_snapshot(), Path.stat
    coarse_status = SimpleNamespace(st_mtime_ns=10**18, st_ctime_ns=10**18, st_mode=worker.root.stat().st_mode)
    with mock.patch.object(
        Path, "stat", lambda path, **options: coarse_status if path == worker.root else read_status(path, **options)
    ):
        assert taker.refresh_snapshot(snapshot, is_continuation=False) is None
    assert taker.refresh_snapshot(snapshot, is_continuation=False)


def test_a_new_process_reads_only_the_saved_files_that_changed(worker, taker, home, monkeypatch):
    monkeypatch.setattr(blobs, "TIMESTAMP_RESOLUTION_SECONDS", 0)
    worker.run_as_user("echo old > edited; touch -d 2020-01-01 edited .")
    time.sleep(2 * CLOCK_TICK_SECONDS)
    previous = taker.take_snapshot()
    worker.run_as_user("echo new > edited; touch -d 2020-01-01 edited")
    store, read_names = BlobStore(2**20, home / "blobs"), []
    read_state = store.read_state
    store.read_state = lambda path, save: read_names.append(path.name) or read_state(path, save=save)
    other = SnapshotTaker(worker.root, store, build_child_environment(Workspace(worker.root), ()))
    with closing(other.directory_cache):
        snapshot = other.refresh_snapshot(previous, is_continuation=False)
    assert store.read_content(snapshot.saved["edited"]) == b"new\n" == store.read_content(snapshot.saved["untracked"])
    assert read_names == ["edited"]
