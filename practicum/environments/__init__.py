"""What agents act in: the interface, the built-in environments, and what they share."""
