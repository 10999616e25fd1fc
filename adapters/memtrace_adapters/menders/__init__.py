"""The calls, as text, that add, rewrite or delete one memory of a memory system."""
