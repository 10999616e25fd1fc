"""Fixed rules over a trace, which need no model and no expected answer."""
