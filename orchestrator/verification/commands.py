"""Detect a project's test command from its files, without running anything."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

Framework = Literal["pytest", "unittest", "node", "jest", "vitest", "go", "cargo", "other"]

_FRAMEWORK_PATTERNS: dict[Framework, str] = {
    "pytest": r"\bpy\.?test\b",
    "unittest": r"\bunittest\b",
    "vitest": r"\bvitest\b",
    "jest": r"\bjest\b",
    "node": r"\bnode\b.*--test\b",
    "go": r"\bgo test\b",
    "cargo": r"\bcargo test\b",
}
_PYTEST_SECTIONS = {"pyproject.toml": "[tool.pytest", "setup.cfg": "[tool:pytest]", "tox.ini": "[pytest]"}
_TEST_FILE_GLOBS = (
    "test_*.py",
    "*_test.py",
    "test*/test*.py",
    "test*/*_test.py",
    "*/test*/test*.py",
    "tests/*/test*.py",
)
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}


class TestCommand(Struct, frozen=True):
    text: str
    """A shell command, run in the workspace's root."""
    framework: Framework


def parse_test_command(text: str) -> TestCommand:
    """Identify the framework that a user's command runs."""
    return TestCommand(text, _identify_framework(text))


def find_test_command(named_command: str | None, root: Path, environment: Mapping[str, str]) -> TestCommand | None:
    return parse_test_command(named_command) if named_command else detect_test_command(root, environment)


def build_filter_arguments(command: TestCommand, paths: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments that limit `command` to the test files `paths`, or none if it cannot be limited.

    They are filters, because a path operand would also run a file that the project's configuration excludes.
    """
    stems = sorted({Path(path).stem for path in paths})
    if re.search(r"[;&|<>#\n]|\s-k", command.text) or not all(re.fullmatch(r"\w[\w.-]*", stem) for stem in stems):
        return ()
    match command.framework:
        case "pytest":
            return "-k", " or ".join(f"{stem}.py" for stem in stems)
        case "unittest":
            return tuple(argument for stem in stems for argument in ("-k", f"{stem}."))
        case "jest" | "vitest":
            return ("--", *stems) if command.text == "npm test" else tuple(stems)
    return ()


def detect_test_command(root: Path, environment: Mapping[str, str]) -> TestCommand | None:
    """`environment` is the one that commands get. A command whose program is not installed is not returned."""
    search_path = environment.get("PATH")
    candidates = [_detect_python(root, search_path), _detect_node(root)]
    candidates += [TestCommand("go test ./...", "go")] if (root / "go.mod").is_file() else []
    candidates += [TestCommand("cargo test", "cargo")] if (root / "Cargo.toml").is_file() else []
    candidates += (
        [TestCommand("make test", "other")] if re.search(r"(?m)^test\s*:", _read_text(root / "Makefile")) else []
    )
    for command in filter(None, candidates):
        program = shlex.split(command.text)[0]
        if os.path.dirname(program) or shutil.which(program, path=search_path):
            return command
    return None


def _detect_python(root: Path, search_path: str | None) -> TestCommand | None:
    is_configured = (root / "pytest.ini").is_file() or (root / "conftest.py").is_file()
    is_configured |= any(section in _read_text(root / name) for name, section in _PYTEST_SECTIONS.items())
    test_files = (path for pattern in _TEST_FILE_GLOBS for path in root.glob(pattern))
    if not (test_file := next(test_files, None)) and not is_configured:
        return None
    directories = [f"{name}/{scripts}" for name in (".venv", "venv") for scripts in ("bin", "Scripts")]
    virtualenv = next((each for each in directories if shutil.which("python", path=root / each)), None)
    python = (
        f"{virtualenv}/python" if virtualenv else "python" if shutil.which("python", path=search_path) else "python3"
    )
    if pytest_path := shutil.which("pytest", path=root / virtualenv if virtualenv else search_path):
        # Unlike the script, `-m` puts the root on sys.path, but it needs the interpreter that pytest belongs to.
        has_module = virtualenv or os.path.dirname(shutil.which(python, path=search_path) or "") == os.path.dirname(
            pytest_path
        )
        return TestCommand(f"{python} -m pytest" if has_module else "pytest", "pytest")
    if test_file and "unittest" in _read_text(test_file):
        directory = test_file.parent.relative_to(root).as_posix()
        is_package = directory == "." or (test_file.parent / "__init__.py").exists()
        return TestCommand(
            f"{python} -m unittest" + ("" if is_package else f" discover -s {shlex.quote(directory)}"), "unittest"
        )
    return None


def _detect_node(root: Path) -> TestCommand | None:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        script = json.loads(_read_text(root / "package.json"))["scripts"]["test"]
        if script and "no test specified" not in script:
            manager = next((name for file, name in _LOCK_FILES.items() if (root / file).exists()), "npm")
            return TestCommand(f"{manager} test", _identify_framework(script))
    return None


def _identify_framework(text: str) -> Framework:
    return next((name for name, pattern in _FRAMEWORK_PATTERNS.items() if re.search(pattern, text)), "other")


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    return ""
