"""The graph: its schema, its trace file, and the view that readers walk."""
