import pytest

from orchestrator.verification.intent import asks_for_passing_tests, parse_rename


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Get the test suite passing again.", True),
        ("The build is broken; repair it.", True),
        ("Fix test_total.", True),
        ("The suite is failing. Could you take a look?", True),
        ("Make a list of the failing tests.", False),
        ("Check whether tests fail.", False),
        ("Why do the tests fail?", False),
        ("Fix the typo, and make sure that the tests pass.", False),
        ("Fix get_area. Ignore the failing tests.", False),
    ],
)
def test_only_a_request_to_fix_tests_makes_earlier_failures_count(request_text, expected):
    assert asks_for_passing_tests(request_text) is expected


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Please rename `Cart.total()` to `get_total`.", ("Cart.total", "get_total")),
        ("Rename the load function in storage.py to load_all, and update its callers.", ("load", "load_all")),
        ("Rename notes.txt to ideas.txt.", None),
        ("Rename a to b. Then add a cache for it, with a limit.", None),
    ],
)
def test_a_rename_is_read_only_from_a_request_for_nothing_else(request_text, expected):
    assert parse_rename(request_text) == expected
