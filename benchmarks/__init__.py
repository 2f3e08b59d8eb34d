"""Benchmarks that compare Orchestrator with other coding agents. See docs/benchmarks.md."""
