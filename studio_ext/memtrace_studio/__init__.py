"""MemTrace beside the run: AgentScope Studio, OpenTelemetry backends, and a web viewer of its own."""
