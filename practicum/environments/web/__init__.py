"""The miniwob package's web tasks, in headless Chromium."""
