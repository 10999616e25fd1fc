"""From diagnoses to a better agent. A patched app imports this package, so it imports nothing itself."""
