import asyncio
import shutil
import subprocess

import pytest

from orchestrator.config.settings import Settings
from orchestrator.permissions.gate import Gate
from orchestrator.protocol.effects import Run
from orchestrator.workspace.paths import Workspace

FILES = {
    "a.txt": "alpha\n",
    "b.txt": "beta\n",
    ".env": "PASSWORD=swordfish\n",
    ".env.example": "PASSWORD=\n",
    "src/main.py": "print('alpha')\n",
    "keys/server.key": "swordfish\n",
    "private/plan.txt": "plan\n",
}


class GateHarness:
    """A project with secret files and symlinks, and helpers that evaluate calls against its gate."""

    def __init__(self, root, home):
        self.root, self.home = root, home
        for name, text in FILES.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        (home / "diary.txt").write_text("swordfish\n")
        (root / "out").symlink_to(home)
        (root / "innocent").symlink_to(".env")

    def make_gate(self, approver=None, *, yolo=False, plan_mode=False, accept_edits=False, **settings):
        gate = Gate(Workspace(self.root), Settings(**settings), approver, yolo=yolo)
        gate.plan_mode, gate.accept_edits = plan_mode, accept_edits
        return gate

    def get_outcome(self, tool, *effects, **options):
        outcome = self.make_gate(**options).evaluate_call(tool, "", effects).outcome
        return "yes" if outcome.startswith("by ") else outcome

    def get_command_outcome(self, text, **options):
        return self.get_outcome("run_command", Run(text), **options)

    def authorize_call(self, gate, tool, *effects):
        asyncio.run(gate.authorize_call(tool, "subject", effects))

    def require_programs(self, *programs):
        if missing := [each for each in programs if not shutil.which(each)]:
            pytest.skip(f"needs {missing[0]}")

    def run_git(self, *arguments):
        self.require_programs("git")
        return subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit_paths(self, *paths):
        self.run_git("init", "-q")
        self.run_git("add", "--force", *paths)
        self.run_git("commit", "-qm", "Change")


@pytest.fixture
def scene(project, home, monkeypatch):
    monkeypatch.delenv("CDPATH", raising=False)
    return GateHarness(project, home)
