"""Measures attribution on folders of cases with known faults, makes such folders, and fits the local probe."""
