"""What an agent acts in. Environments see messages, never tokens."""
