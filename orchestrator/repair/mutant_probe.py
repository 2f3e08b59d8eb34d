"""A pytest plugin that tests mutants. It runs in the project's Python, so it imports only the standard library.

Each mutant replaces the loaded code in a forked process, which is far quicker than starting pytest again.
"""

import fcntl
import gc
import importlib
import json
import os
import signal
import stat
import sys
import tempfile
import time
import tokenize
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

assert sys.platform != "win32"  # Type checkers skip the rest of the module there.

MIN_TIMEOUT_SECONDS = 0.25
_REFUSED_EVENTS = frozenset(
    "subprocess.Popen os.system os.exec os.posix_spawn os.kill os.killpg socket.connect socket.sendto".split()
)
_WRITE_EVENTS = frozenset(
    "os.remove os.rename os.rmdir os.mkdir os.truncate os.chmod os.chown os.link os.symlink os.utime shutil.rmtree "
    "sqlite3.connect".split()
)


def pytest_configure(config: Any) -> None:
    config.option.dist, config.option.tbstyle = "no", "no"  # xdist's workers would run the tests elsewhere.


def pytest_runtestloop(session: Any) -> bool:
    """Print the index of the first mutant that passes."""
    with open(os.environ["ORCHESTRATOR_MUTANTS_FILE"], encoding="utf-8") as file:
        job = json.load(file)
    deadline = time.monotonic() + job["seconds"]
    with tempfile.TemporaryDirectory() as directory:
        tempfile.tempdir = os.path.realpath(directory)
        runner = _MutantRunner(session, set(job["failing_ids"]), job["seconds"])
        for index, (path, line_number, line, test_ids) in enumerate(() if _has_open_handle() else job["mutants"]):
            if time.monotonic() > deadline:
                break
            if runner.test_mutant(os.path.abspath(path), line_number, line, tuple(test_ids)):
                print(f"\nMUTANT {index} PASSES", flush=True)
                break
    session.testsfailed = 1  # The rest of a command such as `pytest && deploy` must not run.
    return True


def _has_open_handle() -> bool:
    """Return whether an import opened a connection or a file for writing, whose use no audit event would report."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            status, mode = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
            if stat.S_ISSOCK(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink and mode):
                return True
    return False


class _MutantRunner:
    def __init__(self, session: Any, failing_ids: "set[str]", suite_timeout: float) -> None:
        self._session, self._suite_timeout, root = session, suite_timeout, os.getcwd() + os.sep
        self._writable_prefix = tempfile.gettempdir() + os.sep
        self._passing_ids = {item.nodeid for item in session.items} - failing_ids
        self._functions = [
            each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename.startswith(root)
        ]
        self._timeouts: dict[tuple[str, ...], float] = {}
        self._is_checking_regressions = False
        session.testsfailed = 0  # It counts collection errors.
        gc.freeze()  # A collection in a child would copy every page.

    def test_mutant(self, path: str, line_number: int, line: str, test_ids: "tuple[str, ...]") -> bool:
        """Return whether `test_ids` begin to pass, and the tests that passed still do."""
        if test_ids not in self._timeouts:
            start_time = time.monotonic()
            # Any mutant would seem to resolve a failure that depends on other tests.
            is_reproduced = not self._run_in_child(lambda: self._run_tests(test_ids, self._suite_timeout))
            self._timeouts[test_ids] = MIN_TIMEOUT_SECONDS + 5 * (time.monotonic() - start_time) if is_reproduced else 0

        def run_mutant() -> bool:
            with tokenize.open(path) as file:
                lines = file.read().split("\n")
            lines[line_number - 1] = line
            _replace_code(self._functions, compile("\n".join(lines), path, "exec", dont_inherit=True))
            self._is_checking_regressions = self._run_tests(test_ids, self._timeouts[test_ids])
            return self._is_checking_regressions and self._run_tests(self._passing_ids, self._suite_timeout)

        return bool(self._timeouts[test_ids]) and self._run_in_child(run_mutant)

    def _run_in_child(self, check: "Callable[[], bool]") -> bool:
        if process_id := os.fork():
            return os.waitpid(process_id, 0)[1] == 0
        try:
            sys.addaudithook(self._check_event)
            os._exit(0 if check() else 1)
        finally:
            os._exit(1)

    def _run_tests(self, test_ids: "Container[str]", timeout: float) -> bool:
        signal.setitimer(signal.ITIMER_REAL, timeout)
        signal.setitimer(signal.ITIMER_PROF, timeout)  # pytest-timeout replaces the other timer.
        items = [item for item in self._session.items if item.nodeid in test_ids]
        for index, item in enumerate(items, 1):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=items[index] if index < len(items) else None)
            if self._session.testsfailed:
                return False
        return True

    def _check_event(self, event: str, arguments: "tuple[Any, ...]") -> None:
        """End a test that would start a process, connect, or write a lasting file: a mutant may invert a guard."""
        is_write = event in _WRITE_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1):
            return  # It is relative to a descriptor, as in shutil.rmtree, which has its own event.
        operands = arguments[: 1 if event == "open" else 2] if is_write else ()
        paths = {os.fsdecode(each) for each in operands if isinstance(each, (str, bytes, os.PathLike))}
        is_lasting = (
            not os.path.realpath(each).startswith(self._writable_prefix) for each in paths - {os.devnull, ":memory:"}
        )
        if event in _REFUSED_EVENTS or any(is_lasting):
            if self._is_checking_regressions:
                importlib.import_module("pytest").skip(event)
            os._exit(1)


def _replace_code(functions: "list[FunctionType]", module: CodeType) -> None:
    codes = {_identify_code(code): code for code in _iterate_code(module)}
    for function in functions:
        function.__code__ = codes.get(_identify_code(function.__code__), function.__code__)


def _identify_code(code: CodeType) -> "tuple[object, ...]":
    return code.co_filename, code.co_name, code.co_firstlineno, code.co_freevars


def _iterate_code(code: CodeType) -> "Iterator[CodeType]":
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)
