"""The registry of the built-in and plugin declarations that a config can name."""
