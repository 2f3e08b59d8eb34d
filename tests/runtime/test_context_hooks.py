"""The context that is sent with a request."""

import pytest

from tests.support.server import make_call

PRICING = """\
TAX_RATE = 0.19


def compute_total(items):
    return sum(items) * (1 + TAX_RATE)


def discount(price):
    return price - 5


class Basket:
    def checkout(self):
        return "paid"


def find(item):
    return "found"


def price(item):
    return 42
"""


@pytest.fixture(autouse=True)
def shop(user):
    user.write("shop/pricing.py", PRICING)


def send_prompt(user, prompt, *flags):
    return user.run_scripted_turn(prompt=prompt, flags=flags).requests[0]["messages"]


def test_the_overview_precedes_only_the_first_prompt(user):
    user.write("Makefile", "test:\n\ttrue\n")
    first = send_prompt(user, "Find and fix the failing tests.")
    assert first[1]["content"].splitlines() == [
        f"Working directory: {user.project}",
        "Files: shop/pricing.py, Makefile",
        "Test command: make test",
        "",
        "Find and fix the failing tests.",
    ]
    second = send_prompt(user, "again", "-c")
    assert second[:2] == first and second[-1]["content"] == "again"
    assert str(user.project) not in first[0]["content"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Why is compute_total slow?", ["sum(items)"]),
        ("Lower TAX_RATE", ["0.19"]),
        ("What does discount subtract?", ["price - 5"]),
        ("Basket.checkout is wrong", ["paid"]),
        ("Explain the price function", ["42"]),
        ("Find out why the price is wrong", []),
    ],
)
def test_only_the_named_definitions_are_sent(user, prompt, expected):
    sources = send_prompt(user, prompt)[1]["content"].partition("\n\n")[2]
    markers = ["sum(items)", "0.19", "price - 5", "paid", "found", "42"]
    assert [marker for marker in markers for _ in range(sources.count(marker))] == expected


def test_a_definition_is_sent_again_only_after_it_changes(user):
    user.run_scripted_turn(make_call("read_file", path="shop/pricing.py"))
    assert send_prompt(user, "Explain discount", "-c")[-1]["content"] == "Explain discount"
    user.write("shop/pricing.py", PRICING.replace("- 5", "- 6"))
    assert "price - 6" in send_prompt(user, "Explain discount", "-c")[-1]["content"]
    assert send_prompt(user, "Explain discount", "-c")[-1]["content"] == "Explain discount"


def test_a_file_sent_whole_counts_as_read_after_a_resume(user):
    assert PRICING in send_prompt(user, "Look at pricing.py.")[1]["content"]
    user.run_scripted_turn(make_call("write_file", path="shop/pricing.py", content="x = 1\n"), flags=["-c", "--yolo"])
    assert (user.project / "shop/pricing.py").read_text() == "x = 1\n"


@pytest.mark.parametrize(("window", "is_sent"), [(8000, False), (64_000, True)])
def test_the_budget_scales_with_the_window(user, server, window, is_sent):
    server.window = window
    user.write("rows.txt", "a row of text\n" * 400)
    run = user.run_scripted_turn(make_call("write_file", path="rows.txt", content="new\n"), prompt="Replace rows.txt")
    assert ("a row of text" in run.requests[0]["messages"][1]["content"]) == is_sent
    assert ("have not read" not in run.results[0]) == is_sent


def test_secret_denied_ignored_and_outside_files_are_not_sent(user):
    user.write_user_config(deny=["read_file(private/**)"])
    user.write(".gitignore", "local.txt\n")
    for path in (".env", "private/vault.py", "local.txt", outside := user.home / "outside.txt"):
        user.write(path, "def open_vault(): return 'heron'\n")
    (user.project / "link.txt").symlink_to(outside)
    content = send_prompt(user, f"See open_vault in .env private/vault.py local.txt link.txt {outside}")[1]["content"]
    assert "heron" not in content and content.count("vault.py") == 1


def test_the_map_of_a_wide_directory_is_short(user):
    for index in range(200):
        user.write(f"module_{index}.py", "")
    files = send_prompt(user, "go")[1]["content"].splitlines()[1]
    assert files.startswith("Files: shop/, ") and files.endswith("...") and len(files) < 500


def test_a_generic_request_gets_no_search_hints(user):
    user.write("tests/test_code.py", "def test_fail(): ...  # Fix the code when the tests fail.\n")
    user.run("index", "--no-vectors")
    assert "A search suggests" not in str(send_prompt(user, "Fix the code so that no tests fail"))


def test_auto_context_false_sends_the_prompt_alone(user):
    user.write_user_config(auto_context=False)
    assert send_prompt(user, "Explain compute_total")[1:] == [{"role": "user", "content": "Explain compute_total"}]
