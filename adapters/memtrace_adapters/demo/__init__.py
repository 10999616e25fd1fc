"""`memtrace demo`: an ordinary app that goes wrong, and what its trace shows."""
