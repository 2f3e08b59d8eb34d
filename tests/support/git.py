"""Real repositories for the tests of the git tools."""

import subprocess


class Repo:
    def __init__(self, root, *flags):
        self.root = root
        root.mkdir(exist_ok=True)
        self("init", "-q", "-b", "main", *flags)

    def __call__(self, *arguments):
        return subprocess.run(
            ["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(content)

    def write_and_commit(self, message, files):
        self.write(files)
        self("add", "-A")
        self("commit", "-qm", message)

    def write_shell_script(self, name, body):
        self.write({name: f"#!/bin/sh\n{body}\n"})
        (self.root / name).chmod(0o755)
        return str(self.root / name)

    def list_committed_paths(self):
        return self("show", "--format=", "--name-only", "--no-renames", "-z").strip("\0").split("\0")


def expect_success(result):
    assert not result.is_error, result.text
    return result.text


def expect_error(result):
    assert result.is_error, result.text
    return result.text
