import pytest

from orchestrator.verification.commands import build_filter_arguments, detect_test_command, parse_test_command


@pytest.mark.parametrize(
    ("files", "programs", "expected"),
    [
        ({"tests/test_a.py": ""}, "python pytest", "python -m pytest"),
        ({"tests/test_a.py": "import unittest"}, "python3", "python3 -m unittest discover -s tests"),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "yarn.lock": ""}, "npm yarn", "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, "npm", None),
        ({"package.json": "[]"}, "npm", None),
        ({"go.mod": ""}, "go", "go test ./..."),
        ({"Cargo.toml": ""}, "cargo", "cargo test"),
        ({"Cargo.toml": "", "Makefile": "test: all\n"}, "make", "make test"),
        ({"Makefile": "all:\n"}, "make", None),
    ],
)
def test_detection(user, tmp_path, files, programs, expected):
    for name, content in files.items():
        user.write(name, content)
    for program in programs.split():
        user.write(tmp_path / program, "").chmod(0o755)
    command = detect_test_command(user.project, {"PATH": str(tmp_path)})
    assert (command and command.text) == expected


@pytest.mark.parametrize("command", ["pytest && ruff check", "pytest -k 'not live'", "make test"])
def test_a_compound_filtered_or_unknown_command_gets_no_filter(command):
    assert build_filter_arguments(parse_test_command(command), ["tests/test_a.py"]) == ()
