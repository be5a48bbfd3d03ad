"""Runs the Great Expectations suites and records their verdicts."""
