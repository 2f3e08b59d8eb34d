import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


def test_move_never_overwrites_the_destination(tools):
    (tools.root / "a").write_text("p")
    (tools.root / "folder").mkdir()
    (tools.root / "dangling").symlink_to("absent")
    for source, destination in [("a", "folder"), ("a", "dangling"), ("folder", "folder/in"), (".", "b"), ("b", "c")]:
        assert tools("move_file", source=source, destination=destination).is_error
    tools("move_file", source="a", destination="new/b")
    assert (tools.root / "new/b").read_text() == "p" and not (tools.root / "a").exists()


def test_a_failed_call_leaves_no_new_directory(tools):
    (tools.root / "a").write_text("p")
    path = "new/inner/" + "n" * 300
    assert tools("move_file", source="a", destination=path).is_error
    assert tools("create_directory", path=path).is_error
    assert tools("import_external_file", source="a", destination=path).is_error
    assert os.listdir(tools.root) == ["a"]


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a second filesystem")
def test_a_move_across_filesystems_is_complete_or_changes_nothing(tools):
    tools("write_file", path="source/a.txt", content="p")
    os.mkfifo(pipe := tools.root / "source/pipe")  # It cannot be copied.
    with TemporaryDirectory(dir="/dev/shm") as directory:
        destination = Path(directory, "new/moved")
        assert tools("move_file", source="source", destination=str(destination)).is_error
        assert not os.listdir(directory) and sorted(os.listdir(pipe.parent)) == ["a.txt", "pipe"]
        pipe.unlink()
        assert not tools("move_file", source="source", destination=str(destination)).is_error
        assert (destination / "a.txt").read_text() == "p" and os.listdir(destination.parent) == ["moved"]
    assert not os.listdir(tools.root)


def test_move_and_delete_do_not_follow_symlinks(tools):
    tools("create_directory", path="real/inner")
    (tools.root / "link").symlink_to("real")
    tools("move_file", source="link", destination="moved")
    assert os.readlink(tools.root / "moved") == "real"
    tools("delete_file", path="moved")
    assert "not empty" in tools("delete_file", path="real").text
    assert os.listdir(tools.root) == ["real"]
    assert not tools("delete_file", path="real/inner").is_error


def test_moving_or_editing_a_secret_file_requires_approval(tools):
    tools.restart_controller(yolo=False, profile="auto")
    (tools.root / ".env").write_text("PASSWORD=hunter2\n")
    assert tools("move_file", source=".env", destination="plain").is_error
    assert "hunter2" not in tools("replace_in_file", path=".env", old_string="PASSWORD=hunted", new_string="p").text


def test_external_files_can_be_read_and_imported(tools, home):
    (home / "tool.sh").write_bytes(b"echo\r\n")
    (home / "tool.sh").chmod(0o700)
    assert tools("read_external_file", path="~/tool.sh").text == "1\techo"
    tools("import_external_file", source="~/tool.sh", destination="bin/tool.sh")
    copy = tools.root / "bin/tool.sh"
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (b"echo\r\n", 0o700)
    assert "already exists" in tools("import_external_file", source="~/tool.sh", destination="bin/tool.sh").text
