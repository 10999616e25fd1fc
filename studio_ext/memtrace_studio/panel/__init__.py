"""AgentScope Studio, served through a proxy with the viewer docked beside the selected run."""
