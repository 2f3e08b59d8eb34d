"""The secret and deny rules on each route from a file to the model."""

import os
import shutil
from pathlib import PurePath

import pytest

from orchestrator.config.servers import ServerConfig
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.text import MASK
from orchestrator.workspace.sensitive import is_possibly_sensitive, is_secret
from tests.support.server import make_call
from tests.support.user import KEY

TOKEN = "t0ken-9f8e7d6c5b4a3210"
BACKUP_FORMATS = """{} {}.bak {}.BAK2 {}.old {}.orig {}.backup {}~ {}.~3~ .{}.swp #{}# {}.1 {}.2026-01-31 {}_old
    {}.bak.gz {}.1700000000.backup {}.bak-before-rotation""".split()
SECRET_NAMES = """prod.env .npmrc server.key terraform.tfstate id_rsa secrets.yaml service-account.json credentials.json
    client_secret_12.apps.json secrets.prod.toml terraform.tfvars kubeconfig .s3cfg""".split()


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_backups_of_a_secret_file_are_secret(name):
    path = PurePath(name)
    backups = [pattern.format(name) for pattern in (*BACKUP_FORMATS, "{} copy", "Copy of {}", "{} (2)")]
    backups += [f"{path.stem}{marker}{path.suffix}" for marker in (" copy 2", " - Copy", " (1)", ".old")]
    assert [each for each in backups if not (is_secret(PurePath(each)) and is_possibly_sensitive(each))] == []


def test_a_directory_can_make_a_file_secret():
    assert all(is_secret(PurePath(name)) for name in (".aws/credentials.bak", ".kube/config~", "secrets/db_password"))


def test_source_files_and_templates_are_not_secret():
    names = """secrets.py secrets.py.bak test_secrets.py credentials.ts secrets.md secrets/__init__.py secrets/README
        secrets/package.json secrets.example.yaml credentials.schema.json .env.example.bak id_rsa.pub.old tokens.json
        service-account.yaml main.py.orig key.go config.json.bak example.tfvars .github/workflows/scan-secrets.yml"""
    assert [name for name in names.split() if is_secret(PurePath(name))] == []


@pytest.mark.parametrize(
    "template",
    [
        "origin\thttps://ada:{}@host.invalid/a.git (fetch)",
        "https://{}@host.invalid",
        "https://{}:x-oauth-basic@host.invalid",
        '"redis://:{}@[::1]:6379"',
        "https://ada@example.invalid:{}@host.invalid",
        "extraheader = AUTHORIZATION: basic {}",
    ],
)
def test_url_credentials_are_masked(template):
    assert redact_credentials(template.format(TOKEN), ()) == template.format(MASK)


def test_urls_without_credentials_are_unchanged():
    text = """ssh://git@host.invalid/a http://host.invalid:80/@scope/a http://host.invalid:80?to=a@b.invalid
        f"db://{user}:{password}@{host}" db://app:${PASSWORD}@db db://postgres:postgres@db https://user:pass@host"""
    assert redact_credentials(text, ()) == text


def test_tool_results_mask_the_credentials_of_a_remote(user, tools):
    user.commit_all()
    user.run_project_git("remote", "add", "origin", f"https://ada:{TOKEN}@host.invalid/a.git")
    for result in (
        tools("read_file", path=".git/config"),
        tools("search_files", pattern="url", path=".git/config"),
        tools("run_command", command="git remote -v"),
    ):
        assert f"https://ada:{MASK}@host.invalid" in result.text


@pytest.mark.parametrize(
    "fields",
    [
        {"env": {"GITHUB_PAT": TOKEN}},
        {"env": {"DATABASE_URL": f"postgres://app:{TOKEN}@db/app"}},
        {"env": {"HEADERS": f'{{"Authorization": "Bearer {TOKEN}"}}'}},
        {"args": ("--api-key", TOKEN)},
        {"args": (f"--token={TOKEN}",)},
        {"args": ("-e", f"SERVICE_PASSWORD={TOKEN}")},
        {"args": ("--header", f"Authorization: Bearer {TOKEN}")},
        {"args": (f"https://host.invalid/mcp?a=1&apiKey={TOKEN}",)},
    ],
)
def test_mcp_tokens_are_secrets(fields):
    assert TOKEN in ServerConfig(command="server", **fields).secrets


def test_ordinary_mcp_settings_are_not_secrets():
    variables = {"KEY_FILE": "keys/server-one.pem", "GIT_AUTHOR_EMAIL": "ada@example.invalid", "KEY": "/home/ada/a.pem"}
    assert ServerConfig(command="server", env=variables, args=("--no-auth", "the-project-directory")).secrets == []


def test_the_target_of_a_secret_symlink_is_secret(user, tools):
    user.write("common/values.txt", f"needle={TOKEN}\n")
    tools.restart_controller(yolo=False, profile="dev")
    assert TOKEN in tools("search_files", pattern="needle").text
    user.write("app/main.py", "").with_name(".env").symlink_to("../common/values.txt")
    for result in (
        tools("search_files", pattern="needle"),
        tools("smart_context_search", query="needle"),
        tools("read_file", path="common/values.txt"),
        tools("run_command", command="grep -r needle ."),
    ):
        assert TOKEN not in result.text


def test_denied_instructions_skills_and_directories_are_not_sent(user):
    user.write_user_config(deny=["read_file(private)"])
    (user.project / "AGENTS.md").symlink_to(user.write("private/notes.md", TOKEN))
    user.write(f"private/{TOKEN}.csv", "")
    user.write(".agents/skills/private/SKILL.md", TOKEN)
    assert TOKEN not in user.run_scripted_turn(make_call("load_skill", name="private"), make_call("tree")).requests_json


@pytest.mark.parametrize("has_commits", [True, False])
def test_review_covers_untracked_files_and_omits_secret_and_denied_ones(user, has_commits):
    user.write_user_config(deny=["read_file(customers)"])
    user.write("tls.key", "before\n")
    user.commit_all() if has_commits else user.run_project_git("init", "-q")
    for name in ("tls.key", "prod.env.bak", "customers/list.csv", "uv.lock"):
        user.write(name, TOKEN)
    (user.project / "alias.txt").symlink_to("tls.key")
    run = user.run("team", "run", "review")
    assert not run.requests and "tls.key" in run.stderr and "prod.env.bak" in run.stderr
    user.write("new.py", f"URL = 'https://ada:{TOKEN}@host.invalid'\n")
    run = user.run("team", "run", "review")
    assert "+URL = " in run.requests_json and TOKEN not in run.requests_json


def test_internal_child_processes_inherit_no_key(user, tmp_path):
    user.write("a.txt", "needle\n")
    user.commit_all()
    log_path = tmp_path / "environments"
    for program in filter(shutil.which, ("git", "rg")):
        script = f'#!/bin/sh\nenv >> {log_path}\nexec {shutil.which(program)} "$@"\n'
        user.write(tmp_path / program, script).chmod(0o755)
    user.env["PATH"] = f"{tmp_path}{os.pathsep}{user.env['PATH']}"
    calls = (
        make_call("git_status"),
        make_call("search_files", pattern="needle"),
        make_call("run_command", command="git show"),
    )
    assert "No changes" in user.run_scripted_turn(*calls, flags=("--profile", "dev")).results[0]
    assert KEY not in log_path.read_text()
