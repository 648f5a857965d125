"""Scores with intervals, and the report."""
