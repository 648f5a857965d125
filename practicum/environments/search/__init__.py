"""Search and read over a folder of documents."""
