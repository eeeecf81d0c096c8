"""Tools for developers, which `make` runs."""
