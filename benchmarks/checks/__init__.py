"""Benchmarks of `check`, `follow` and `impact`."""
