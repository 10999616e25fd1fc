"""Diagnoses, reports and comparisons as people read them."""
