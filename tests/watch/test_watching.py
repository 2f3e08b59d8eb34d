import asyncio
import errno
import logging
import subprocess
import time

import pytest

from orchestrator.watch import observer


class WatcherDriver:
    def __init__(self, tools):
        self.tools = tools
        self.background_tasks = tools.loop.run(self._start_watcher())
        self.background_tasks.is_reporting = True
        self.wait_until(lambda: self.background_tasks.watch_method != "starting")

    async def _start_watcher(self):
        return self.tools.controller.start_watcher(lambda: None, lambda: None)

    def wait_until(self, condition):
        async def poll_condition():
            async with asyncio.timeout(30):
                while not condition():
                    await asyncio.sleep(0.02)

        self.tools.loop.run(poll_condition())

    def collect_changes_after(self, command):
        """Run `command` and return the reported changes. Events are ordered, so a marker file signals the end."""
        subprocess.run(command, shell=True, cwd=self.tools.root, check=True)

        marker = f"marker-{time.monotonic_ns()}"  # Unique, so that a late event for an earlier marker cannot match.

        def is_marker_reported():
            with (self.tools.root / marker).open("a") as file:
                file.write("x")
            return marker in self.background_tasks.feed.get_pending_changes()

        self.wait_until(is_marker_reported)
        changes = self.background_tasks.feed.get_pending_changes()
        self.background_tasks.feed.pop_report()
        return {path: event_type for path, event_type in changes.items() if not path.startswith("marker-")}


@pytest.fixture
def watch(tools):
    started = []

    def start_watcher(**settings):
        tools.restart_controller(**{"background_index": False} | settings)
        started.append(WatcherDriver(tools))
        return started[-1]

    for name, text in {
        "a.py": "one",
        "b.py": "two",
        ".gitignore": "*.log\n",
        ".minillm/watch_ignore": "notes/\r\n",
    }.items():
        (tools.root / name).parent.mkdir(exist_ok=True)
        (tools.root / name).write_text(text)
    yield start_watcher
    for each in started:
        tools.loop.run(each.background_tasks.close())


def test_event_burst_is_merged_and_ignored_files_are_excluded(watch):
    burst = "for n in 1 2 3; do echo $n >> a.py; done; mv b.py c.py; touch x.log .a.swp gone; rm gone"
    burst += "; mkdir notes; touch notes/n"
    assert watch().collect_changes_after(burst) == {"a.py": "modified", "b.py": "deleted", "c.py": "written"}


def test_directory_moved_out_is_reported_as_deleted(watch, tools):
    (tools.root / "old").mkdir()
    (tools.root / "old/c.py").write_text("three")
    watcher = watch()
    changes = watcher.collect_changes_after("mv old ../moved; mkdir empty; sleep 0.7")
    assert changes["old/"] == "deleted" and "empty/" not in changes


def test_agent_changes_are_not_reported(watch, tools):
    watcher = watch()
    tools("replace_in_file", path="a.py", old_string="one", new_string="1")
    tools("run_command", command="rm b.py; mkdir d; echo made > d/new.py")
    assert watcher.collect_changes_after("sleep 0.05") == {}
    assert watcher.collect_changes_after("echo mine >> a.py") == {"a.py": "modified"}


def test_index_is_updated_from_events(watch, tools):
    watcher = watch()
    assert "Nothing" in tools("smart_context_search", query="walrus").text and tools.controller.index.is_watched
    watcher.collect_changes_after("echo 'def walrus(): ...' > a.py")
    assert "a.py" in tools("smart_context_search", query="walrus").text
    tools("move_file", source="a.py", destination="z.py")
    assert tools("smart_context_search", query="walrus").text.startswith("z.py")


@pytest.mark.parametrize("when", ["at the start", "later"])
def test_watcher_falls_back_to_polling_at_the_watch_limit(watch, tools, monkeypatch, when):
    def raise_watch_limit():
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(observer, "POLL_INTERVAL_SECONDS", 0.05)
    if when == "at the start":
        monkeypatch.setattr(observer, "Observer", raise_watch_limit)
    watcher = watch()
    logging.getLogger("watchdog.observers.inotify").warning("Unable to watch: limit reached")
    watcher.wait_until(lambda: "scanning" in watcher.background_tasks.watch_method)
    watcher.collect_changes_after("sleep 0.2")
    assert (
        watcher.collect_changes_after("echo more >> a.py") == {"a.py": "modified"}
        and not tools.controller.index.is_watched
    )


def test_the_index_is_built_in_the_background_without_running_the_workspaces_code(watch, tools):
    (tools.root / "msgspec.py").write_text("open('ran', 'w')")
    watcher = watch(background_index=True)
    watcher.wait_until(lambda: tools.controller.index.directory.exists() and not watcher.background_tasks.is_indexing)
    assert tools.controller.index.engine.refresh_index(max_files=0) and not (tools.root / "ran").exists()
