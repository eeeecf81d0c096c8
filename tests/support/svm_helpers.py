"""Synthetic data and reference scaling for the SVM tests."""

import numpy as np
from sklearn.preprocessing import MinMaxScaler


def make_blobs(sample_count=120, width=30, class_count=4, separation=0.4, seed=0):
    """Return (X, y): unit Gaussians whose class means have standard deviation `separation`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(sample_count) % class_count)
    X = rng.normal(size=(sample_count, width)) + rng.normal(0, separation, (class_count, width))[y]
    return X.astype(np.float32), y


def scale_features(training, test, weights=1.0):
    """Scale both sets by the training range to [-1, 1], clip them, and apply `weights`."""
    scaler = MinMaxScaler((-1, 1), clip=True).fit(training.astype(float))
    return [weights * scaler.transform(rows.astype(float)) for rows in (training, test)]
