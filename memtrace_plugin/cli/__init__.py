"""The `memtrace` command."""
