"""The built-in declarations, written like a plugin's. The layouts are in `datasets.layouts`."""
