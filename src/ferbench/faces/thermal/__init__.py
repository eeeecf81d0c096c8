"""Alignment of thermal recordings."""
