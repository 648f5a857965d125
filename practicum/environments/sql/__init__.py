"""Questions about a database, answered by running SQL."""
