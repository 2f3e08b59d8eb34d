import pytest

from orchestrator.config.json_files import MAX_JSON_DEPTH
from orchestrator.protocol.errors import describe_error
from tests.support.teams import make_bundle, make_node


def make_nested_json(depth):
    return '{"v":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("depth", [MAX_JSON_DEPTH + 1, 5000])
@pytest.mark.parametrize(
    "arguments",
    [
        "-p go --config deep.json",
        "--recipe deep",
        "team run deep.json",
        "team run b.json --each deep.json",
        "team run b.json --inputs",
    ],
)
def test_deep_json_is_refused_in_one_line(user, arguments, depth):
    user.write("b.json", make_bundle([make_node("a")]))
    user.write("deep.json", text := make_nested_json(depth))
    user.write(user.home / ".minillm/recipes/deep.json", text)
    run = user.run(*arguments.split(), *([text] if arguments.endswith("--inputs") else []))
    [line] = run.stderr.splitlines()
    assert run.code == 2 and f"{MAX_JSON_DEPTH} levels" in line


def test_json_at_the_depth_limit_is_accepted(user):
    user.write("deep.json", f'{{"extra_body": {make_nested_json(MAX_JSON_DEPTH - 1)}}}')
    file = user.write("b.json", make_bundle([make_node("a")]))
    run = user.run("team", "run", file, "--config", "deep.json", "--inputs", make_nested_json(MAX_JSON_DEPTH))
    assert run.code == 0 and run.stdout.count('"v"') == MAX_JSON_DEPTH


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("config.json", '{"model": "café"}'.encode("cp1252"), "config.json is not valid UTF-8. Save it as UTF-8."),
        ("config.json", '{"max_retries": %s}' % ("9" * 5000), "config.json is not valid JSON"),
        (".env", "LLM_MODEL=café".encode("cp1252"), ".env, line 1: LLM_MODEL is not valid UTF-8"),
        (".env", 'LLM_MODEL=m\r\n\r\nLLM_API_KEY="sk-unclosed\r\n', ".env, line 3: "),
    ],
    ids=["config encoding", "long integer", "dotenv encoding", "unclosed quote"],
)
def test_an_invalid_file_is_named_with_the_cause(user, name, content, expected):
    user.write(user.home / ".minillm" / name, content)
    run = user.run("-p", "go")
    assert run.code == 2 and expected in run.stderr and "sk-unclosed" not in run.stderr


def test_an_invalid_workspace_dotenv_is_an_error_only_once_trusted(user):
    user.write(".env", "LLM_MODEL='unclosed\n")
    assert "not trusted" in user.run_scripted_turn().stderr
    assert ".env, line 1: " in user.run_scripted_turn(flags=["--trust"], expect=2).stderr
    user.write(".env", "source other.sh\nLLM_MODEL=m\n")
    user.run_scripted_turn(flags=["--trust"])


def test_an_os_error_with_only_a_message_is_described_without_its_type():
    assert describe_error(OSError("The limit is 5 files.")) == "The limit is 5 files."
