import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has its own installer")
INSTALLER = Path(__file__).parents[2] / "packaging" / "install.sh"


@pytest.fixture
def home(tmp_path):
    path = tmp_path / "my home"
    path.mkdir()
    return path


@pytest.fixture
def bundle(tmp_path):
    directory = tmp_path / "a bundle"
    (directory / "_internal").mkdir(parents=True)
    (directory / "orchestrator").touch(0o755)
    (directory / "orchestrator").write_text("#!/bin/sh\necho first\n")
    shutil.copy(INSTALLER, directory)
    return directory


def run_command(home, *argv):
    environment = {"HOME": str(home), "PATH": os.defpath, "SHELL": "/bin/sh"}
    return subprocess.run(argv, env=environment, capture_output=True, text=True)


def get_installed_version(home):
    return run_command(home, "sh", "-c", ". ~/.profile; orchestrator").stdout.strip()


def test_install_upgrade_and_remove(home, bundle):
    (home / ".profile").write_text("MINE=1")
    assert run_command(home, bundle / "install.sh").returncode == 0
    assert get_installed_version(home) == "first"

    (bundle / "orchestrator").write_text("#!/bin/sh\necho second\n")
    run_command(home, bundle / "install.sh")
    shutil.rmtree(bundle)
    assert get_installed_version(home) == "second"
    assert (home / ".profile").read_text().count("export PATH") == 1

    assert run_command(home, home / ".local/share/orchestrator/install.sh", "--remove").returncode == 0
    assert [path.name for path in home.rglob("*") if not path.is_dir()] == [".profile"]
    assert (home / ".profile").read_text() == "MINE=1\n"


def test_a_broken_bundle_does_not_replace_the_installed_one(home, bundle):
    run_command(home, bundle / "install.sh")
    (bundle / "orchestrator").write_text("#!/bin/sh\nexit 1\n")
    assert "nothing was changed" in run_command(home, bundle / "install.sh").stderr
    assert get_installed_version(home) == "first"


@pytest.mark.parametrize("name", [".local/bin/orchestrator", ".local/share/orchestrator/notes.txt"])
def test_foreign_files_are_not_modified(home, bundle, name):
    foreign_file = home / name
    foreign_file.parent.mkdir(parents=True)
    foreign_file.write_text("theirs")
    assert run_command(home, bundle / "install.sh").returncode == 1
    run_command(home, bundle / "install.sh", "--remove")
    assert foreign_file.read_text() == "theirs"
