"""Fold assignment, training on folds, and statistics."""
