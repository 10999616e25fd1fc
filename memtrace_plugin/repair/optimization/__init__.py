"""Searching for a patch that wins on cases that it was not made from."""
