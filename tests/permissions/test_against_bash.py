"""Differential tests: run commands that the gate classifies as read-only in bash, and verify their effects."""

import shlex
import subprocess

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.permissions.shell.words import parse_word

COMMAND_PREFIXES = [
    "ls",
    "cat",
    "cat a.txt",
    "echo",
    "find .",
    "sort a.txt",
    "uniq",
    "sed -n p",
    "grep -r a",
    "head",
    "cd src",
    "cd keys",
]
WORDS = [
    "a.txt",
    "src",
    "x",
    "-n",
    "-o",
    "-i",
    "-delete",
    "--",
    "1",
    ".env",
    ".e",
    "nv",
    "*",
    ".e*",
    "*.key",
    "../a.txt",
]
SYNTAX = [*"'\"\\#$`(){},!=~\n\r\t<>&|;", "\\\n", "\\ ", "''", "$(", "2>&1", ">/dev/null", "<<<", "<<x\n", "touch x"]
SEPARATORS = ["; ", " && ", " || ", " | ", "\n", " & ", ";", "\\\n", " #"]

pieces = st.tuples(st.sampled_from([" ", " ", ""]), st.sampled_from(WORDS) | st.sampled_from(SYNTAX)).map("".join)
parts = st.tuples(st.sampled_from(COMMAND_PREFIXES), st.lists(pieces, max_size=4).map("".join)).map("".join)
commands = st.tuples(
    parts, st.lists(st.tuples(st.sampled_from(SEPARATORS), parts).map("".join), max_size=2).map("".join)
)
shared_fixture_settings = settings(max_examples=600, suppress_health_check=[HealthCheck.function_scoped_fixture])


def run_bash(command, cwd):
    return subprocess.run(["bash", "-c", command], cwd=cwd, input=b"", capture_output=True, timeout=20)


def snapshot_files(*directories):
    return {path: path.is_file() and path.read_bytes() for directory in directories for path in directory.rglob("*")}


def test_a_read_only_command_changes_nothing_and_prints_no_secret(scene):
    scene.require_programs("bash")
    gate_allowed = []
    before = snapshot_files(scene.root, scene.home)

    @shared_fixture_settings
    @given(commands.map("".join))
    def check_command(command):
        if scene.get_command_outcome(command, profile="dev") == "yes":
            gate_allowed.append(command)
            result = run_bash(command, scene.root)
            assert b"swordfish" not in result.stdout + result.stderr
            assert snapshot_files(scene.root, scene.home) == before

    check_command()
    assert len(gate_allowed) > 50


@shared_fixture_settings
@given(
    st.lists(st.sampled_from([*"ab.*?[]{},~=/'\"\\$!", "'a b'", '"\\$"', '"a$"', "txt", "src"]), min_size=1, max_size=6)
)
def test_a_word_expands_as_in_bash(scene, pieces):
    scene.require_programs("bash")
    source = "".join(pieces)
    if not source.startswith("/") and (values := parse_word(source).expand_glob(scene.root)) is not None:
        printed = run_bash(f"printf {shlex.quote('%s' + chr(10))} {source}", scene.root).stdout.decode().splitlines()
        assert sorted(printed) == values
