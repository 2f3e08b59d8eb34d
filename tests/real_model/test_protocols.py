"""Validate three protocol adapters against llama.cpp's server, which implements all three."""

import pytest

PROTOCOLS = ("chat", "anthropic", "responses")


@pytest.fixture
def request_file_read(user, model_url):
    del user.env["LLM_API_BASE"], user.env["LLM_MODEL"]
    providers = {protocol: {"api_base": model_url, "protocol": protocol} for protocol in PROTOCOLS}
    user.write_user_config(providers=providers, temperature=0, max_tool_calls=4, max_retries=0)

    def request_file_read(protocol, name, *flags):
        """Ask the model to read the file `name`, and return the turn's prompt token count."""
        user.write(name, f"This is {name}.\n")
        run = user.run("--json", "--model", f"{protocol}:granite", *flags, "-p", f"Read the file {name}.")
        assert run.code == 0, run.stdout + run.stderr
        assert any(f"This is {name}." in event["output"] for event in run.events if event["type"] == "tool_result")
        return run.events[-1]["usage"]["prompt_tokens"]

    return request_file_read


def test_a_conversation_continues_across_protocols(request_file_read):
    token_counts = [request_file_read("anthropic", "first.txt")]
    for protocol, name in (("responses", "second.txt"), ("chat", "third.txt"), ("anthropic", "fourth.txt")):
        token_counts.append(request_file_read(protocol, name, "--continue"))
    assert token_counts == sorted(set(token_counts))
