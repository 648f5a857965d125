"""The user's own agent program, trained through an OpenAI-compatible endpoint."""
