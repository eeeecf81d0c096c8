"""Readers for thermal recordings."""
