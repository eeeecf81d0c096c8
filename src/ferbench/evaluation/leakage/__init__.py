"""Detect data leakage: the same image or subject in both the training and the test set."""
