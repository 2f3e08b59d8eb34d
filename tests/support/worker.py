"""Run turns without a model, and inspect the files that they change."""

import os
import subprocess

from orchestrator.protocol.events import Notice
from orchestrator.protocol.messages import UserMessage
from orchestrator.sessions.entries import TurnStarted
from tests.support.tool_harness import ToolHarness


def read_tree(root):
    """Return each link's target, and each file's content and mode."""
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode)
        for path in root.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


class TurnDriver:
    def __init__(self, tools: ToolHarness):
        self.tools, self.root = tools, tools.root

    @property
    def session(self):
        return self.tools.controller.session

    @property
    def warnings(self):
        return " ".join(event.text for event in self.tools.events if isinstance(event, Notice))

    def run_turn(self, *steps):
        """Run `steps` as one turn. Each is a shell command or a `(tool name, arguments)` pair."""
        self.session.add_entry(TurnStarted(self.session.timeline.latest_number + 1))
        self.session.add_entry(UserMessage(f"turn {self.session.timeline.latest_number}"))
        for step in steps:
            name, arguments = ("run_command", {"command": step}) if isinstance(step, str) else step
            self.tools(name, **arguments)
        self.flush()

    def run_as_user(self, command):
        subprocess.run(command, shell=True, cwd=self.root, check=True, capture_output=True)

    def flush(self):
        self.tools.loop.run(self.tools.controller.undo.flush())

    def undo_last_turn(self, **options):
        return self.tools.loop.run(self.tools.controller.undo.undo_latest_step(self.session, **options))

    def redo_last_turn(self):
        return self.tools.loop.run(self.tools.controller.undo.redo_latest_undo(self.session))

    def rewind_to_turn_number(self, turn_number, confirm=None):
        return self.tools.loop.run(self.tools.controller.undo.rewind_to_turn(self.session, turn_number, confirm))

    def format_diff(self):
        files = self.tools.loop.run(self.tools.controller.undo.list_changed_files(self.session))
        return "".join(file.format_diff() for file in files)
