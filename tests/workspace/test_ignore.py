import os
import random
import shutil
import subprocess
import time
from unittest import mock

import pytest

from orchestrator.workspace import file_stamps
from orchestrator.workspace.ignore import IgnoreRules
from tests.support.git import Repo

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
DIRECTORIES = ["", "a/", "a/b/", "a/b/a/", "b/"]
NAMES = ["x.py", "y.log", "ab", "#z", "s p"]
SEGMENTS = ["a", "b", "*", "**", "*.log", "x.*", "?b", "[ab]", "[!a]*", "*b*", "\\#z", "s p", "[z-a]", "a*", "*.*y"]
SEGMENTS += ["[a-b]b", "[]a]", "[[:lower:]]*", "\\a", "[^a-c].*", "[b-]"]


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def generate_rules(rng):
    def generate_rule():
        body = "/".join(rng.choices(SEGMENTS, k=rng.choice([1, 1, 1, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + body + rng.choice(["", "", "/", " "])

    return rng.choice(["\n", "\r\n"]).join(generate_rule() for _ in range(rng.randrange(4)))


@needs_git
def test_random_rules_agree_with_git(home, project):
    subprocess.run(["git", "init", "-q"], check=True)
    files = [directory + name for directory in DIRECTORIES for name in NAMES]
    write_files(project, dict.fromkeys(files, ""))
    rng = random.Random(1)
    for _ in range(200):
        rules = {name: generate_rules(rng) for name in (".gitignore", "a/b/.gitignore", ".git/info/exclude")}
        write_files(project, rules)
        expected = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-standard"], text=True).split("\0")[:-1]
        ignore_rules = IgnoreRules(project)
        assert sorted(ignore_rules.walk_files()) == sorted(expected), rules
        assert [ignore_rules.is_ignored(file) for file in files] == [file not in expected for file in files], rules
        if not ignore_rules.is_ignored("a", is_directory=True):
            inner = sorted("a/" + file for file in IgnoreRules(project / "a").walk_files())
            assert inner == sorted(file for file in expected if file.startswith("a/")), rules


@needs_git
def test_a_worktree_shares_the_excludes(home, project):
    for command in ("init -q main", "-C main commit -q --allow-empty -m start", "-C main worktree add -q ../other"):
        subprocess.run(["git", *command.split()], check=True)
    write_files(project, {"main/.git/info/exclude": "*.log", "other/a.log": "", "other/b": ""})
    assert list(IgnoreRules(project / "other").walk_files()) == ["b"]


def test_extra_patterns_and_a_bom_without_git(project):
    write_files(project, {".gitignore": "\ufeff*.log\n.*", "a.log": "", "b.log": "", "c.tmp": "", "d/e": ""})
    assert list(IgnoreRules(project, ["*.tmp", "!b.log"]).walk_files()) == ["b.log", "d/e"]


def test_symlinks_and_pipes_are_skipped(home, project):
    write_files(project, {"a/f": ""})
    (project / "a/loop").symlink_to("..")
    (project / "out").symlink_to(home)
    os.mkfifo(project / "a/.gitignore")
    assert list(IgnoreRules(project).walk_files()) == ["a/f"]


def test_tracked_files_are_not_ignored_and_follow_the_index(home, project):
    repo = Repo(project)
    repo.write(dict.fromkeys(["a.log", "a.log.log", "out/deep/kept", "out/other", "out-2/x", "vendor/b.log"], ""))
    repo.write({".gitignore": "*.log\nout*/\n"})
    rules = IgnoreRules(project, ["vendor/"])
    assert list(rules.walk_files()) == [".gitignore"]
    repo("add", "-f", "a.log.log", "out/deep/kept", "vendor/b.log")
    assert list(rules.walk_files()) == [".gitignore", "a.log.log", "out/deep/kept"]
    paths = ["a.log", "out/deep/kept", "out/other", "vendor/b.log"]
    assert [path for path in paths if not rules.is_ignored(path)] == ["out/deep/kept"]
    repo("rm", "--cached", "out/deep/kept")
    assert rules.is_ignored("out/deep/kept")


def test_a_repeated_listing_follows_new_files_and_ignore_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)  # Trust every timestamp at once.
    (tmp_path / "a/b").mkdir(parents=True)
    for name, text in [("a/b/x.py", ""), ("a/b/y.py", ""), ("a/.gitignore", "x.py"), ("a/.gitignore", "b/y.py")]:
        file_stamps.list_files(tmp_path)
        time.sleep(0.02)
        (tmp_path / name).write_text(text)
        assert file_stamps.list_files(tmp_path) == list(IgnoreRules(tmp_path).walk_files())


def test_a_change_to_the_git_index_rescans_only_directories_with_ignored_entries(home, project, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    repo = Repo(project)
    repo.write({".gitignore": "*.log", "a/x.log": "", "b/y.py": ""})
    assert file_stamps.list_files(project) == [".gitignore", "b/y.py"]
    repo("add", "-f", "a/x.log")
    with mock.patch("os.scandir", wraps=os.scandir) as scandir:
        assert file_stamps.list_files(project) == [".gitignore", "a/x.log", "b/y.py"]
    scandir.assert_called_once_with(str(project / "a"))


def test_persisted_listings_are_reused_until_their_directory_or_rules_change(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    root, file = tmp_path / "root", tmp_path / "listings.json"

    def list_as_new_process(*extra):
        file_stamps._get_cache.cache_clear()
        with file_stamps.persist_listings(rules := IgnoreRules(root, extra), file):
            return list(file_stamps.iterate_files(rules))

    write_files(root, {".gitignore": "", "a/x.py": "", "b/y.py": ""})
    list_as_new_process()
    time.sleep(0.02)
    write_files(root, {"b/z.py": ""})
    with mock.patch("os.scandir", wraps=os.scandir) as scandir:
        assert list_as_new_process() == [".gitignore", "a/x.py", "b/y.py", "b/z.py"]
    assert mock.call(str(root / "a")) not in scandir.call_args_list
    write_files(root, {".gitignore": "x.py"})
    assert list_as_new_process() == [".gitignore", "b/y.py", "b/z.py"]
    assert list_as_new_process("y.py") == [".gitignore", "b/z.py"]
    file.write_bytes(file.read_bytes()[:-9])
    write_files(root, {os.fsdecode(b"a/\xff"): ""})
    assert list_as_new_process() == [".gitignore", os.fsdecode(b"a/\xff"), "b/y.py", "b/z.py"]


def test_a_repeated_listing_follows_a_new_enclosing_repository(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    write_files(tmp_path, {".gitignore": "*.log", "root/x.log": ""})
    assert file_stamps.list_files(tmp_path / "root") == ["x.log"]
    subprocess.run(["git", "init", "-q", "--template="], cwd=tmp_path, check=True)
    assert file_stamps.list_files(tmp_path / "root") == []


def test_a_repeated_listing_of_a_subdirectory_follows_its_parents_ignore_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/x.py").touch()
    assert list(file_stamps.iterate_files(IgnoreRules(tmp_path), "a/b")) == ["a/b/x.py"]
    assert list(file_stamps.iterate_files(IgnoreRules(tmp_path, ["*.py"]), "a/b")) == []
    (tmp_path / "a/.gitignore").write_text("x.py")
    assert list(file_stamps.iterate_files(IgnoreRules(tmp_path), "a/b")) == []


def test_a_nested_repository_has_only_its_own_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(file_stamps, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    write_files(tmp_path, {".gitignore": "*.json", "a.json": "", "lib/src/b.json": "", "lib/src/c.py": ""})
    assert file_stamps.list_files(tmp_path) == [".gitignore", "lib/src/c.py"]
    write_files(tmp_path, {"lib/.git/info/exclude": "/src/c.py"})
    assert file_stamps.list_files(tmp_path) == [".gitignore", "lib/src/b.json"]
    rules = IgnoreRules(tmp_path)
    assert rules.is_ignored("lib/src/c.py") and not rules.is_ignored("lib/src/b.json")


@pytest.mark.parametrize("pattern", ["***/x!", "x[[:punct:]]", "x[[:graph:]]", "x[[:print:]]"])
def test_a_run_of_stars_and_the_rarer_character_classes(tmp_path, pattern):
    write_files(tmp_path, {".gitignore": pattern, "a/b/x!": "", "a/b/x": ""})
    assert list(IgnoreRules(tmp_path).walk_files()) == [".gitignore", "a/b/x"]
