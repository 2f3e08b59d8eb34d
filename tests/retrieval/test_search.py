import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from orchestrator.config.settings import DEFAULT_EMBEDDING_MODEL
from orchestrator.protocol.errors import LimitReached, OrchestratorError
from orchestrator.retrieval import embedder, files, get_index_directory
from orchestrator.retrieval.engine import SearchEngine
from orchestrator.workspace.paths import Workspace
from tests.support.server import make_call
from tests.support.user import wait_until

MODEL_CACHE_DIRECTORY = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
CART = "import os\n\n\ndef add_item(cart):\n    pass\n\n\ndef applyDiscountCode(cart, code):\n    return cart * 0.9\n"


@pytest.fixture(autouse=True)
def sample_project(user):
    user.write("shop/cart.py", CART)
    user.write("shop/passwords.py", "def hash_password(secret, salt):\n    return scrypt(secret, salt)\n")
    user.write("shop/mail.py", "def send_email(recipient, subject):\n    smtp.deliver(recipient, subject)\n")
    user.write("tests/test_cart.py", "def test_discount():\n    assert applyDiscountCode(cart, 'X')\n")
    user.write("docs/discounts.md", "# Discounts\nA discount code takes a tenth off.\n")
    user.write("deploy.yaml", "replicas: 3\n")
    for copy in ("vendor/cart.py", "dist/cart.py", "node_modules/x/cart.py"):
        user.write(copy, CART * 3)
    user.write("static/app.js", "function applyDiscountCode(cart){};" * 300)


def run_search(user, *arguments, **options):
    run = user.run("search", *arguments, "--json", **options)
    assert run.code == 0, run.stderr
    return json.loads(run.stdout)


def get_top_path(user, query):
    return run_search(user, query)[0]["path"]


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("apply_discount_code", "shop/cart.py"),
        ("how a discount code is applied", "shop/cart.py"),
        ("tests for the discount", "tests/test_cart.py"),
        ("discount documentation", "docs/discounts.md"),
        ("replicas", "deploy.yaml"),
        ('It crashes\nFile "C:\\venv\\shop\\mail.py", line 2', "shop/mail.py"),
    ],
)
def test_requested_file_category_ranks_first(user, query, path):
    assert run_search(user, "-", stdin=query)[0]["path"] == path


def test_snippet_spans_the_matching_definition(user):
    hits = run_search(user, "applyDiscountCode")
    assert (hits[0]["symbol"], hits[0]["start_line"], hits[0]["end_line"]) == ("applyDiscountCode", 8, 9)
    assert hits[0]["snippet"] == "\n".join(CART.split("\n")[7:9])
    assert all(len(hit["snippet"]) < 5000 and "node_modules" not in hit["path"] for hit in hits)


@pytest.mark.parametrize("query", ["((", 'a AND OR "', "path:*", "the", "\udcff"])
def test_query_operators_are_treated_as_text(user, query):
    assert isinstance(run_search(user, query), list)


def test_unusual_files_are_handled_and_secrets_are_excluded(user):
    user.write(os.fsdecode(b"caf\xe9 \n.py"), b"def espresso(): ... # \xff\n")
    user.write("wide.txt", "\ufeffzebra crossing".encode("utf-16-le"))
    user.write("notes.txt", "用户登录流程")
    user.write("blob.bin", b"\0espresso" * 1000)
    user.write("huge.log", "line\n" * 3_000_000)
    user.write(".env", "espresso=swordfish")
    os.mkfifo(user.project / "pipe")
    (user.project / "loop").symlink_to(user.project)
    (user.project / "out.py").symlink_to(user.write(user.home / "outside.py", "espresso"))
    assert [hit["symbol"] for hit in run_search(user, "espresso")] == ["espresso"]
    assert (get_top_path(user, "zebra"), get_top_path(user, "登录")) == ("wide.txt", "notes.txt")


def test_results_reflect_random_file_changes(user):
    engine, other, rng = (
        SearchEngine(Workspace(user.project), None),
        SearchEngine(Workspace(user.project), None),
        random.Random(7),
    )
    expected = set()
    for _ in range(40):
        name, target = (f"d{rng.randrange(3)}/f{rng.randrange(3)}.py" for _ in range(2))
        if rng.random() < 0.5:
            word = rng.choice(["walrus", "pigeon"])
            user.write(name, f"def {word}(): ...\n")
            (expected.add if word == "walrus" else expected.discard)(name)
        elif name in expected and name != target:
            user.write(target, "")
            (user.project / name).replace(user.project / target)
            expected = expected - {name} | {target}
        else:
            shutil.rmtree(user.project / name[:2], ignore_errors=True)
            expected = {each for each in expected if each[:2] != name[:2]}
        queried = rng.choice([engine, other])
        queried.refresh_index()
        assert {hit.path for hit in queried.search_code("walrus", 20)} == expected


@pytest.mark.parametrize("damage", [b"", b"garbage" * 1000, None])
@pytest.mark.parametrize(
    "pattern", ["catalog.sqlite", "words/meta.json", "words/*.idx", "words/*.store", "words/*.term"]
)
def test_corrupt_index_is_rebuilt(user, pattern, damage):
    SearchEngine(Workspace(user.project), None).refresh_index()
    for path in list(get_index_directory(Workspace(user.project)).glob(pattern)):
        path.unlink() if damage is None else path.write_bytes(damage)
    assert get_top_path(user, "hash_password") == "shop/passwords.py"


def test_a_locked_index_is_not_deleted(user, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(connect_without_timeout, sqlite3.connect))
    (engine := SearchEngine(Workspace(user.project), None)).refresh_index()
    user.write("new.py", "def added(): ...\n")
    database = engine.index.directory / "catalog.sqlite"
    with closing(sqlite3.connect(database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OrchestratorError, match="locked"):
            engine.refresh_index()
    engine.refresh_index()
    assert [hit.path for hit in engine.search_code("added", 1)] == ["new.py"]


def connect_without_timeout(connect, *arguments, **keywords):
    return connect(*arguments, **keywords | {"timeout": 0})


def test_index_survives_kill_and_concurrent_searches(user):
    for number in range(1500):
        user.write(f"many/m{number}.py", f"def filler{number}(): ...\n" * 20)
    with user.start("index", "--no-vectors") as indexing:
        wait_until(lambda: list(user.home.rglob("*.store")))
        indexing.kill()
    for process in [user.start("search", "filler77", "--json") for _ in range(2)]:
        assert [hit["path"] for hit in json.loads(process.communicate()[0])] == ["many/m77.py"]


def test_file_count_error_names_the_limit(user, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_COUNT", 5)
    with pytest.raises(LimitReached, match="over 5 files"):
        SearchEngine(Workspace(user.project), None).refresh_index()


def test_with_no_network_the_index_is_built_without_vectors(user):
    run = user.run("index")
    assert run.code == 0 and "Search works without it" in run.stderr and "vectors: 0" in run.stdout


def test_model_is_found_by_short_name_or_home_relative_path(tmp_path, monkeypatch):
    snapshot = tmp_path / "models--sentence-transformers--tiny/snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HOME", str(snapshot.parent))
    assert embedder.is_downloaded("tiny") and embedder.is_downloaded("~/main") and not embedder.is_downloaded("huge")


def test_vector_search_matches_without_shared_words(user):
    user.env |= {"HF_HOME": MODEL_CACHE_DIRECTORY}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", f"{MODEL_CACHE_DIRECTORY}/hub")
            embedder.download_model(DEFAULT_EMBEDDING_MODEL)
    except embedder.ModelUnavailableError as error:
        pytest.skip(str(error))
    assert not run_search(user, "scramble login credentials")
    user.run("index")
    assert get_top_path(user, "scramble login credentials") == "shop/passwords.py"
    assert get_top_path(user, "write to someone's inbox") == "shop/mail.py"
    (user.project / "shop/mail.py").unlink()
    assert "shop/mail.py" not in str(run_search(user, "write to someone's inbox"))


def test_search_tool_applies_filters_deny_rules_and_output_limit(tools):
    assert tools("smart_context_search", query="apply").text.startswith("shop/cart.py:8 applyDiscountCode\n8\tdef")
    assert tools("smart_context_search", query="discount", path="tests").summary == "1 file"
    assert tools("smart_context_search", query="discount", file_pattern="*.md").text.startswith("docs/")
    tools.restart_controller(deny=["read_file(shop/**)"])
    tools.max_result_chars = 700
    text = tools("smart_context_search", query="discount").text
    assert "shop/" not in text and "left out" not in text
    assert "shop/" not in tools("search_files", pattern="cart").text + tools("find_files", pattern="*.py").text


def test_hints_require_an_index_and_are_not_in_the_system_message(user):
    prompt = "fix the password hash salt"
    assert "passwords.py:1" not in user.run_scripted_turn(prompt=prompt).requests_json
    user.run("index", "--no-vectors")
    _, hint, request = user.run_scripted_turn(prompt=prompt).requests[0]["messages"]
    assert "shop/passwords.py:1 hash_password" in hint["content"] and request["content"].endswith(prompt)
    assert len(user.run_scripted_turn(prompt="thanks, that is all").requests[0]["messages"]) == 2


def test_visited_files_are_boosted_after_resume(user):
    for name in ("one", "two"):
        user.write(f"{name}/ledger.py", "def balance(): ...\n")
    user.run_scripted_turn(make_call("read_file", path="two/ledger.py"))
    find = make_call("smart_context_search", query="balance")
    assert user.run_scripted_turn(find, flags=["-c"]).results[-1].startswith("two/") and user.run_scripted_turn(
        find
    ).results[0].startswith("one/")


def test_outlines_and_syntax_errors_use_the_syntax_tree(tools):
    (tools.root / "long.go").write_text("package p\n" + "// filler\n" * 300 + "func Late() {\n}\n")
    assert "302-303\tfunc Late() {" in tools("read_file", path="long.go").text
    assert "302-303" in tools("summarize_code", path="long.go").text
    assert "302-303" not in tools("read_file", path="long.go", offset=5).text
    assert "syntax error" not in tools("replace_in_file", path="long.go", old_string="Late", new_string="Later").text
    assert "line 302" in tools("replace_in_file", path="long.go", old_string="()", new_string="(").text


def test_a_long_identifier_is_matched_whole(user):
    name = "largest_number_of_fields_accepted_in_single_request"
    user.write("shop/a.py", f"print({'_'.join(sorted(name.split('_')))})\n")
    user.write("shop/b.py", f"print({name})\n")
    assert get_top_path(user, name) == "shop/b.py"
