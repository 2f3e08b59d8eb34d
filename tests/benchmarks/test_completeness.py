"""The suites that time every command and tool stay in step with the product's tables."""

import pytest

from benchmarks.bench import BenchmarkError
from benchmarks.completeness import require_all_timed
from benchmarks.suites import slash_commands, subcommands, tools


@pytest.mark.parametrize("suite", [slash_commands, subcommands, tools])
def test_every_entry_is_timed_or_excluded(suite):
    suite.check_completeness()


@pytest.mark.parametrize(
    ("exclusions", "expected"),
    [({}, "neither timed nor excluded: /re$"), ({"/re": "a reason", "/redo": "a reason"}, "timed or unknown: /redo$")],
)
def test_a_missing_or_stale_entry_is_named(exclusions, expected):
    with pytest.raises(BenchmarkError, match=expected):
        require_all_timed(["/re", "/redo"], ["/redo now"], exclusions)
