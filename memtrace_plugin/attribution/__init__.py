"""Follows a needed fact through the graph and names the operation that lost it."""
