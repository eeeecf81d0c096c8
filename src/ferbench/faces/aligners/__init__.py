"""Aligners, which fit landmarks to a frame."""
