import pytest

from tests.support.server import make_call, make_reply


def run_command(user, command):
    return user.run_scripted_turn(make_call("run_command", command=command), make_reply("Done.")).results[0]


def run_fake_program(user, program, output):
    user.write("output.txt", output)
    user.write(program, "#!/bin/sh\ncat output.txt\nexit 1\n").chmod(0o755)
    return run_command(user, f"./{program} test")


@pytest.mark.parametrize("frame_count", [300, 30_000])
def test_a_progress_bar_keeps_its_last_frame_and_the_whole_output_is_saved(user, frame_count):
    commands = (
        rf"printf '\rstep %s;' $(seq {frame_count})",
        "cat ~/.minillm/workspaces/*/output/*/* | grep -o step | wc -l",
    )
    script = [make_call("run_command", command=command) for command in commands]
    result, saved_count = user.run_scripted_turn(*script, make_reply("Done.")).results
    assert result.startswith(f"step {frame_count};\n") and result.endswith("[exit code 0]")
    assert int(saved_count.split()[0]) == frame_count


@pytest.mark.parametrize(
    ("program", "routine", "failure"),
    [
        ("pytest", "test_a.py::test_b[1] PASSED    [ 10%]\n", "test_a.py::test_c FAILED    [ 11%]\n"),
        ("go", "=== RUN   TestA\n--- PASS: TestA (0.00s)\n", "--- FAIL: TestB (0.00s)\n"),
        ("cargo", "   Compiling a v1.0.0\ntest tests::a ... ok\n", "test tests::b ... FAILED\n"),
        ("npm", "# Subtest: a\nok 1 - a\n  ---\n  duration_ms: 1\n  ...\n", "not ok 2 - b\n  ---\n  actual: 1\n"),
        ("jest", "  ✓ a (1 ms)\n", "  ✕ b (1 ms)\n"),
    ],
)
def test_passed_tests_are_removed(user, program, routine, failure):
    result = run_fake_program(user, program, routine * 200 + failure + routine * 200)
    assert result.startswith(f"{failure}[Shortened.")


def test_a_compiler_error_among_warnings_is_kept(user):
    warnings = "a.c:1:1: warning: unused variable\n" * 3000
    result = run_fake_program(user, "make", f"{warnings}b.c:7:2: error: expected ';'\n{warnings}")
    assert "b.c:7:2: error: expected ';'" in result and len(result) < 6500


def test_the_output_of_another_program_is_unchanged(user):
    log = "test_a.py::test_b PASSED\n" * 100
    user.write("pytest.log", log)
    assert run_command(user, "cat pytest.log") == f"{log}[exit code 0]"
