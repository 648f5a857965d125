"""Verified SQL problems from any schema and its values."""
