"""Runs in the project's Python, so it imports only the standard library.

As a pytest plugin, it records the lines that the tests run. As a script, it evaluates examples in a module.
"""

import importlib
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

MAX_EVENTS_PER_FUNCTION = 1000
"""In one step of a test. Tracing stops after that, so that a hot loop runs at almost its usual speed."""
MAX_DETAILED_FAILURES = 5
"""pytest parses every file in a traceback, unless its style is "native". That can take most of a run."""

_passed_counts: "Counter[str]" = Counter()
_lines_by_failure: "dict[str, dict[str, int]]" = {}
_lines_by_test: "dict[str, dict[str, int]]" = {}
"""Until the test's teardown."""
_failed_ids: "set[str]" = set()


def pytest_configure(config: Any) -> None:
    pytest, root = importlib.import_module("pytest"), os.getcwd() + os.sep

    def pytest_runtest_call(item: Any) -> Iterator[None]:
        if len(_failed_ids) >= MAX_DETAILED_FAILURES:
            config.option.tbstyle = "native"
        test_code = getattr(getattr(item, "function", None), "__code__", None)
        steps: dict[tuple[str, int], int] = {}  # For each line, the latest step of the test that ran it.
        event_counts: Counter[CodeType] = Counter()
        step = 0

        def record_line(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal step
            code = frame.f_code
            if code is test_code and event == "line" and step < MAX_EVENTS_PER_FUNCTION:
                step += 1
                event_counts.clear()
            if event_counts[code] > MAX_EVENTS_PER_FUNCTION:
                frame.f_trace_lines = False
                return None
            event_counts[code] += 1
            steps[code.co_filename, frame.f_lineno] = step
            return record_line

        def record_call(frame: FrameType, event: str, argument: object) -> Any:
            name = frame.f_code.co_filename
            is_project = name.startswith(root) and name != __file__ and "-packages" not in name
            return record_line(frame, event, argument) if is_project else None

        previous = sys.gettrace()
        sys.settrace(record_call)
        yield
        sys.settrace(previous)
        ages = {f"{file[len(root) :]}:{line}": step - latest for (file, line), latest in steps.items() if line}
        _lines_by_test[item.nodeid] = ages

    hook = staticmethod(pytest.hookimpl(hookwrapper=True)(pytest_runtest_call))
    config.pluginmanager.register(type("LineRecorder", (), {"pytest_runtest_call": hook})())


def pytest_runtest_logreport(report: Any) -> None:
    """Only reports tell the outcome, since a unittest method or a subtest fails without raising."""
    if report.failed:
        _failed_ids.add(report.nodeid)
    if report.when == "teardown":
        ages = _lines_by_test.pop(report.nodeid, {})
        if report.nodeid not in _failed_ids:
            _passed_counts.update(ages.keys())
        elif ages:
            _lines_by_failure[report.nodeid] = ages


def pytest_unconfigure(config: Any) -> None:
    with open(os.environ["ORCHESTRATOR_COVERAGE_FILE"], "a") as file:  # Under xdist, each worker appends a line.
        print(json.dumps([_passed_counts, _lines_by_failure]), file=file)


def run_examples(module_name: str, examples: "list[tuple[str, str]]") -> None:
    """Print the index of each (expression, expected value) pair that holds."""
    namespace = {"true": True, "false": False, **vars(importlib.import_module(module_name))}
    print("\nEXAMPLES STARTED", flush=True)
    for index, (expression, expected) in enumerate(examples):
        try:
            actual = eval(expression, dict(namespace))
            if repr(actual) == expected or actual == eval(expected, dict(namespace)):
                print(f"\nEXAMPLE {index} HOLDS", flush=True)
        except Exception:
            continue


if __name__ == "__main__":
    run_examples(*json.loads(sys.argv[1]))
