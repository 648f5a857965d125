"""Chooses the episodes to learn from, and checks data before it is used."""
