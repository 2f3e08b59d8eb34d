import os
from contextlib import contextmanager

import pytest

from orchestrator.workspace.writes import write_atomically

resource = pytest.importorskip("resource", reason="needs POSIX files")


@contextmanager
def limit_file_size(size):
    """Make writes beyond `size` bytes fail, to simulate a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(params=["one name", "hard link"])
def file(request, tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"old content")
    if request.param == "hard link":
        os.link(path, tmp_path / "twin")
    return path


def test_mode_owner_and_links_are_preserved(file):
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)
    file.chmod(0o2750)
    os.utime(file, (0, 0))
    link = file.with_name("link")
    link.symlink_to("f")
    old = file.stat()
    write_atomically(link, b"new")
    new = file.stat()
    assert (new.st_mode, new.st_uid, new.st_gid, new.st_nlink) == (old.st_mode, old.st_uid, old.st_gid, old.st_nlink)
    assert new.st_mtime > 0 and link.is_symlink()
    assert {each.read_bytes() for each in file.parent.iterdir()} == {b"new"}


def test_full_disk_preserves_the_old_content(file):
    names = set(file.parent.iterdir())
    with pytest.raises(OSError) as raised, limit_file_size(100):
        write_atomically(file, b"p" * 1000)
    assert raised.value.filename == str(file)
    assert file.read_bytes() == b"old content" and set(file.parent.iterdir()) == names


def test_private_file_has_owner_only_mode(file):
    for path in (file, file.parent / "new/g"):
        write_atomically(path, b"p", private=True)
        assert path.stat().st_mode & 0o777 == 0o600
