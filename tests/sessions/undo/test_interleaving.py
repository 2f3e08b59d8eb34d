"""Seeded property test: no interleaving of turns, kills, undo and redo loses a line that the user wrote."""

import asyncio
import itertools
import os
import random
import subprocess
from contextlib import suppress

import pytest

from orchestrator.protocol.errors import UsageError
from tests.support.tool_harness import ToolHarness
from tests.support.worker import TurnDriver

NAMES = ("a", "b", "d/c", "new")
OPERATION_COUNT = 30


class Simulation:
    """The agent only adds lines of its own or changes their case, so the user's lines must stay in their files."""

    def __init__(self, root, signal_directory, seed):
        self.root, self.signal_directory, self.random = root, signal_directory, random.Random(seed)
        self.workers = [TurnDriver(ToolHarness(root)) for _ in range(2)]
        self.user_lines = {name: [] for name in NAMES}
        self.counter = itertools.count()

    def write_as_user(self):
        name, line = self.random.choice(NAMES), f"user line {next(self.counter)}\n"
        path = self.root / name
        content = (path.read_text() if path.exists() else "") + line
        if self.random.random() < 0.5:
            path.write_text(content)
        else:
            (temporary_path := self.signal_directory / "draft").write_text(content)
            temporary_path.replace(path)
        self.user_lines[name].append(line)

    def create_step(self):
        name, line = self.random.choice(NAMES), f"agent line {next(self.counter)}"
        return self.random.choice(
            [
                ("append_to_file", {"path": name, "content": f"{line}\n"}),
                f"echo {line} >> {name}",
                f"sed -i s/agent/AGENT/ {name}",
                f"f={name}; echo {line} >> $f",
            ]
        )

    def run_turn(self):
        self.random.choice(self.workers).run_turn(*(self.create_step() for _ in range(self.random.randint(1, 3))))

    def run_command_during_other_writes(self):
        worker, other = self.random.sample(self.workers, 2)
        started, finished = (self.signal_directory / str(next(self.counter)) for _ in range(2))
        os.mkfifo(finished)
        command = f"echo agent line >> {self.random.choice(NAMES)}; touch {started}; read < {finished}"
        worker.run_turn()

        async def run_concurrently():
            task = asyncio.create_task(worker.tools.run_call_batch(("run_command", {"command": command})))
            while not started.exists():
                await asyncio.sleep(0.002)
            if self.random.random() < 0.5:
                await asyncio.to_thread(other.run_turn, ("append_to_file", {"path": "b", "content": "agent line\n"}))
            await asyncio.sleep(0.05)
            self.write_as_user()
            await asyncio.sleep(0.05)
            finished.write_text("\n")
            await task

        worker.tools.loop.run(run_concurrently())
        worker.flush()

    def kill_during_call(self):
        """Run a turn in a child process that dies after the write and before it is recorded."""
        name = self.random.choice(NAMES)
        uses_command = self.random.random() < 0.5
        if not (pid := os.fork()):
            try:
                worker = TurnDriver(ToolHarness(self.root))
                kill = f"kill -9 {os.getpid()}"
                worker.tools.restart_controller(hooks={"after_edit": [{"command": kill}]})
                edit = "append_to_file", {"path": name, "content": "agent line\n"}
                worker.run_turn(f"echo agent line >> {name}; {kill}" if uses_command else edit)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -9

    def undo_latest_step(self):
        with suppress(UsageError):
            assert not self.random.choice(self.workers).undo_last_turn().failures

    def redo_latest_undo(self):
        with suppress(UsageError):
            assert not self.random.choice(self.workers).redo_last_turn().failures

    def check_user_lines(self):
        for name, expected in self.user_lines.items():
            path = self.root / name
            lines = path.read_text().splitlines(keepends=True) if path.exists() else []
            assert [line for line in lines if line.startswith("user")] == expected, name


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEED_COUNT", 4))))
def test_no_interleaving_loses_a_line_that_the_user_wrote(home, project, tmp_path, seed):
    setup = "mkdir d; for f in a b d/c; do echo start > $f; done"
    subprocess.run(
        setup + ("; git init -q; git add .; git commit -qm start" if seed % 2 else ""), shell=True, check=True
    )
    simulation = Simulation(project, tmp_path, seed)
    operations = {
        simulation.write_as_user: 3,
        simulation.run_turn: 4,
        simulation.run_command_during_other_writes: 2,
        simulation.kill_during_call: 1,
        simulation.undo_latest_step: 5,
        simulation.redo_latest_undo: 2,
    }
    try:
        for operation in simulation.random.choices(list(operations), list(operations.values()), k=OPERATION_COUNT):
            operation()
            simulation.check_user_lines()
        for _ in range(OPERATION_COUNT):
            simulation.undo_latest_step()
            simulation.check_user_lines()
    finally:
        for worker in simulation.workers:
            worker.tools.close()
