"""Another model, behind an OpenAI-compatible endpoint, as a source of problems and demonstrations."""
