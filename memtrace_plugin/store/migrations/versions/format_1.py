"""Format 1: the first tables. A revision's name is its format number."""

from alembic import op

from memtrace_plugin.store.database import first_format

revision = "1"
down_revision = None


def upgrade() -> None:
    connection = op.get_bind()
    for statement in first_format(postgres=connection.dialect.name == "postgresql"):
        connection.exec_driver_sql(statement)
