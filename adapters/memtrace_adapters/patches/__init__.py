"""Hooks that apply MEMTRACE_PATCH to a host. They work whether or not tracing is on."""
