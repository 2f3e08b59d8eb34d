"""End-to-end tests of the embedded engine, starting from an empty home directory."""

import hashlib
import json
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from tests.real_model.server import SINGLE_THREAD_ENVIRONMENT
from tests.support.terminal import CTRL_D, ENTER, IDLE_PLACEHOLDER, Terminal
from tests.support.user import has_ended, wait_until

REPOSITORY, FILE, COMMIT = "someone/tiny-GGUF", "tiny-Q4_K_M.gguf", "c" * 40


class HubHandler(BaseHTTPRequestHandler):
    """Handles the three requests of a Hugging Face download."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(FILE.encode()).hexdigest())
        self.send_header("Content-Length", self.server.file.stat().st_size)
        self.end_headers()

    def do_GET(self):
        if self.path.startswith("/api/"):
            self.send_response(200)
            self.end_headers()
            files = [{"rfilename": FILE, "size": self.server.file.stat().st_size}]
            self.wfile.write(json.dumps({"id": REPOSITORY, "sha": COMMIT, "siblings": files}).encode())
        else:
            self.server.downloads += 1
            self.do_HEAD()
            with self.server.file.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(model_file):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.file, hub.downloads = model_file, 0
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def new_user(user, hub):
    user.env = {name: user.env[name] for name in ("PATH", "HOME", "LANG")} | SINGLE_THREAD_ENVIRONMENT
    user.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
    user.write_user_config(local_servers=[], temperature=0, extra_body={"max_tokens": 60})
    user.write("notes.txt", "Water the ferns.\n")
    yield user
    shutil.rmtree(user.home / ".cache", ignore_errors=True)  # pytest would keep the download.


def find_engine_pids(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True) if "_engine" in child.cmdline()]


def select_embedded_engine(terminal):
    terminal.wait_for("Here, in the embedded engine").answer_dialog(ENTER)
    terminal.wait_for("A GGUF file").enter_line(REPOSITORY)
    terminal.wait_for(f"Download {FILE}")


def test_the_first_run_downloads_a_model_and_reaches_a_working_agent(new_user, hub):
    with Terminal(new_user) as terminal:
        select_embedded_engine(terminal)
        assert not hub.downloads
        terminal.answer_dialog(ENTER)
        terminal.wait_until(lambda: f"Loading {FILE}" in terminal.text, 120)
        terminal.wait_until(lambda: IDLE_PLACEHOLDER in terminal.cursor_row, 120).wait_for_prompt()
        assert "█".encode() in terminal.raw
        terminal.enter_line("Read the file notes.txt.")
        terminal.wait_until(lambda: "ferns" in terminal.text, 300).wait_for_prompt()
        [engine] = find_engine_pids(terminal.child.pid)
        terminal.send_keys(CTRL_D)
        assert terminal.wait_for_exit_code() == 0
    assert has_ended(engine)

    run = new_user.run("doctor")
    assert (run.code, hub.downloads) == (0, 1), run.stdout
    assert "a call was made" in run.stdout


def test_nothing_is_downloaded_without_consent(new_user, hub):
    with Terminal(new_user) as terminal:
        select_embedded_engine(terminal)
        terminal.answer_dialog("n")
        terminal.wait_for("Nothing was downloaded.")
    assert not hub.downloads


def test_the_engine_exits_when_its_parent_is_killed(new_user, model_file):
    with new_user.start("--local", model_file, "-p", "Read the file notes.txt.") as process:
        [engine] = wait_until(lambda: find_engine_pids(process.pid))
        wait_until(psutil.Process(engine).net_connections, 120)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: has_ended(engine))


def test_an_invalid_model_file_is_reported(new_user):
    run = new_user.run("--local", new_user.write("broken.gguf", "Not a model."), "-p", "Hello.")
    assert run.code
    assert "cannot run broken.gguf" in run.stderr


def test_the_saved_prefix_is_private_reused_and_replaced_if_corrupt(new_user, model_file):
    new_user.write_user_config(extra_body={"max_tokens": 1})

    def run_and_get_state_file(prompt):
        run = new_user.run("--local", model_file, "--json", "-p", prompt)
        usage = json.loads(run.stdout.splitlines()[-1])["usage"]
        assert usage["cached_tokens"] > usage["prompt_tokens"] / 2
        [path] = (new_user.home / ".minillm/engine-cache").iterdir()
        return path, path.stat()

    path, first_stat = run_and_get_state_file("Say hello.")
    assert first_stat.st_mode & 0o077 == 0
    assert run_and_get_state_file("Name a colour.")[1].st_ino == first_stat.st_ino

    with path.open("r+b") as file:
        file.seek(first_stat.st_size // 2)
        file.write(b"corrupt bytes")
    path, _ = run_and_get_state_file("Say hello.")
    assert b"corrupt bytes" not in path.read_bytes()
