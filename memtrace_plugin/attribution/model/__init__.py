"""What a language model adds to a diagnosis: a second reading, a replay, and a search of the graph."""
