"""Classifiers and other fitted models, as scikit-learn estimators."""
