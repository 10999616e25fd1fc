"""MemTraceBench: graphs that MemBase wrote, with the faults that its annotators found in them."""
