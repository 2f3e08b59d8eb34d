"""Check that a suite accounts for every entry of one of the product's tables."""

from collections.abc import Iterable, Mapping

from benchmarks.bench import BenchmarkError


def require_all_timed(names: Iterable[str], timed_lines: Iterable[str], exclusions: Mapping[str, str]) -> None:
    """Raise BenchmarkError unless each name either starts one of `timed_lines` or has a reason in `exclusions`."""
    expected, lines = set(names), list(timed_lines)
    untimed = {name for name in expected if not any(f"{line} ".startswith(f"{name} ") for line in lines)}
    if missing := untimed - exclusions.keys():
        raise BenchmarkError(f"neither timed nor excluded: {', '.join(sorted(missing))}")
    if stale := exclusions.keys() - untimed:
        raise BenchmarkError(f"excluded, but timed or unknown: {', '.join(sorted(stale))}")
