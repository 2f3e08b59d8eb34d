import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from orchestrator.verification.commands import parse_test_command
from orchestrator.verification.scratch import create_scratch_copy


def run_in_copy(tools, command, *, is_sandboxed=False):
    async def run_command():
        async with create_scratch_copy(tools.executor.context) as scratch:
            return await scratch.run_tests(parse_test_command(command), timeout=60, is_sandboxed=is_sandboxed)

    return tools.loop.run(run_command()).output


@pytest.mark.skipif(bool(probe_sandbox()), reason="needs the sandbox")
def test_secret_and_denied_files_in_an_ignored_directory_stay_hidden(tools, user):
    user.write(".gitignore", "local/\n")
    for name in (".env", "denied.txt", "plain.txt"):
        user.write(f"local/{name}", f"content of {name}\n")
    tools.restart_controller(deny=["read_file(local/denied.txt)"])
    output = run_in_copy(tools, "cat local/.env local/*.txt", is_sandboxed=True)
    assert [line for line in output.splitlines() if "content" in line] == ["content of plain.txt"]


def test_a_relative_link_out_of_the_workspace_still_resolves(tools, project, tmp_path):
    (tmp_path / "data.txt").write_text("shared\n")
    (project / "data.txt").symlink_to(f"../{tmp_path.name}/data.txt")
    assert run_in_copy(tools, "cat data.txt") == "shared\n"
