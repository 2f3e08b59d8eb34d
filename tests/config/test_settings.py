import json
import os
from pathlib import Path

import pytest

from orchestrator.config.settings import Settings
from orchestrator.config.trust import WorkspaceTrust
from orchestrator.protocol.errors import UsageError
from orchestrator.runtime.options import LaunchOptions
from orchestrator.workspace.paths import Workspace

TEMPLATE = Path(__file__).parents[2] / "config.json"
USER_ENDPOINT, WORKSPACE_ENDPOINT = "http://mine.invalid/v1", "http://theirs.invalid/v1"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def load_settings(user, warnings):
    return lambda **launch: LaunchOptions(Workspace(user.project), **launch).resolve_settings(warnings.append)


def test_the_template_lists_every_default(load_settings, warnings):
    assert list(json.loads(TEMPLATE.read_text())) == list(Settings.__struct_fields__)
    assert load_settings(config_file=TEMPLATE) == Settings()
    assert not warnings


def test_each_layer_overrides_the_ones_below(user, load_settings, monkeypatch):
    user.write_user_config(model="user")
    assert load_settings().model == "user"
    user.write(".minillm/config.json", {"model": "workspace"})
    assert load_settings(trust=True).model == "workspace"
    monkeypatch.setenv("LLM_MODEL", "environment")
    assert load_settings(trust=True).model == "environment"
    explicit = user.write("other.json", {"model": "explicit"})
    assert load_settings(trust=True, config_file=explicit).model == "explicit"
    assert load_settings(trust=True, config_file=explicit, flags={"model": "flag"}).model == "flag"


def test_a_workspace_cannot_drop_the_users_deny_rules(user, load_settings):
    user.write_user_config(deny=["delete_file"])
    user.write(".minillm/config.json", {"deny": []})
    assert load_settings(trust=True).deny == ("delete_file",)


def test_env_references_are_resolved_without_being_exported(user, load_settings, warnings):
    user.write_user_config(
        api_base=USER_ENDPOINT, api_key="env:MY_KEY", max_retries="env:RETRIES", system_prompt="env:ABSENT"
    )
    user.write(user.home / ".minillm/.env", "export MY_KEY='a$b'\nRETRIES=7\n")
    settings = load_settings()
    assert (settings.api_key, settings.max_retries, settings.system_prompt) == ("a$b", 7, None)
    assert "ABSENT" in warnings[0]
    assert "MY_KEY" not in os.environ


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(user, load_settings, encoding):
    user.write(user.home / ".minillm/.env", f'LLM_API_BASE = "{USER_ENDPOINT}/"\r\nLLM_MODEL=m\r\n'.encode(encoding))
    user.write(user.home / ".minillm/config.json", '{\r\n"temperature": null\r\n}'.encode(encoding))
    assert load_settings() == Settings(api_base=USER_ENDPOINT, model="m", temperature=None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"model": "a",\n}', "line"),
        ('{"max_retries": -1}', "max_retries"),
        ('{"profile": "lax"}', "profile"),
        ('{"allow": "read_file"}', "allow"),
        ('{"api_base": "localhost:8080"}', "http://"),
        ('{"api_key": "sk-\\u201cquoted\\u201d"}', "api_key"),
        ("[]", "object"),
    ],
)
def test_an_invalid_config_error_names_the_file_and_cause(user, load_settings, content, cause):
    user.write(user.home / ".minillm/config.json", content)
    with pytest.raises(UsageError, match=f"config.json.*{cause}"):
        load_settings()


def test_an_unknown_key_suggests_the_nearest(user, load_settings, warnings):
    user.write_user_config(temprature=1)
    assert load_settings().temperature == Settings().temperature
    assert "Did you mean temperature?" in warnings[0]


def test_an_api_key_is_sent_only_to_its_endpoint(user, load_settings, monkeypatch):
    user.write_user_config(api_base=USER_ENDPOINT, api_key="users-key")
    user.write(".minillm/config.json", {"api_base": WORKSPACE_ENDPOINT, "api_key": "env:LLM_API_KEY"})
    monkeypatch.setenv("LLM_API_KEY", "exported-key")
    assert (load_settings(trust=True).api_base, load_settings(trust=True).api_key) == (WORKSPACE_ENDPOINT, None)
    assert load_settings().api_key == "exported-key"
    user.write(".env", "LLM_API_KEY=their-key")
    assert load_settings(trust=True).api_key == "their-key"
    monkeypatch.delenv("LLM_API_KEY")
    monkeypatch.setenv("LLM_API_BASE", "http://third.invalid")
    assert load_settings(trust=True).api_key is None


def test_trust_lasts_until_the_files_change(user, load_settings, warnings):
    user.write(".env", "DATABASE_PASSWORD=unrelated\n")
    assert load_settings() == Settings() and not warnings
    user.write(".env", f"LLM_API_BASE={WORKSPACE_ENDPOINT}\nLLM_API_KEY=very-secret\nDATABASE_PASSWORD=unrelated\n")
    assert load_settings() == Settings() and "--trust" in warnings.pop()

    launch = LaunchOptions(Workspace(user.project))
    trust = WorkspaceTrust(launch.workspace, launch.get_sources())
    (masked,) = trust.get_masked_contents().values()
    assert WORKSPACE_ENDPOINT in masked and "very-secret" not in masked and "unrelated" not in masked
    trust.grant_trust()
    assert load_settings().api_base == WORKSPACE_ENDPOINT and not warnings

    user.write(".minillm/config.json", {"profile": "auto"})
    assert load_settings() == Settings() and "--trust" in warnings.pop()


def test_an_invalid_untrusted_file_does_not_prevent_startup(user, load_settings):
    user.write(".minillm/config.json", b"\xff{")
    assert load_settings() == Settings()


def test_the_home_directory_as_a_workspace_requires_no_trust(user, warnings):
    user.write_user_config(model="mine")
    assert LaunchOptions(Workspace(user.home)).resolve_settings(warnings.append).model == "mine"
    assert not warnings
