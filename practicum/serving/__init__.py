"""Answers questions with the champion: once, or as a server."""
