"""The types, declarations, config and errors that every package shares. No heavy imports."""
