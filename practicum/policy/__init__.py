"""A language model, its chat format, and the prefix tree that it runs on."""
