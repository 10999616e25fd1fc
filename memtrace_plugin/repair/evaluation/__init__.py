"""Running an app over conversations and questions, and judging its answers."""
