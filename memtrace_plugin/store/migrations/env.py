"""Alembic's entry. The caller holds the store's write lock and owns the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="memtrace_version")
context.run_migrations()
