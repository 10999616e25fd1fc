"""Where the graph is kept: SQLite or PostgreSQL."""
