"""A project's folder and DVC graph: paths, hashes and change detection."""
