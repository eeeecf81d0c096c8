"""Dataset readers: convert a directory or a manifest to a sample sheet."""
