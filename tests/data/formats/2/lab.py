"""The plugin of the stored models. They hold its code digest, so never change its statements."""

import numpy as np
from scipy.special import softmax
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ferbench import Descriptor, Method, Network
from ferbench.models.svm.rbf import RbfSvm


def compute_row_means(clip):
    return clip.face.reshape(16, -1).mean(axis=1)


class CountingSvm(RbfSvm):
    def tune(self, X, y, grid, folds):
        self.row_count_ = len(X)
        return super().tune(X, y, grid, folds)


class SoftmaxRegression:
    def __init__(self, classes, shape, seed):
        self.weights = np.zeros((np.prod(shape), classes))

    def fit(self, training, validation, directory, completed_epochs):
        for epoch in range(completed_epochs, 3):
            for faces, labels in training.batches(6, [epoch]):
                targets = np.eye(len(training.classes))[labels]
                errors = softmax(self.scores(faces), axis=1) - targets
                self.weights -= 0.01 * (faces.reshape(len(faces), -1).T / 255 - 0.5) @ errors
            yield {"loss": np.abs(errors).mean()}

    def scores(self, faces):
        return (faces.reshape(len(faces), -1) / 255 - 0.5) @ self.weights

    def get_state(self):
        return {"weights": self.weights}

    def set_state(self, state):
        self.weights = state["weights"]


ROW_MEANS = Descriptor("row_means", compute_row_means)
PIPELINE = Method("pipeline", ["row_means"], make_pipeline(StandardScaler(), RbfSvm()))
SUBCLASS = Method("subclass", ["geometry"], CountingSvm())
NETWORK = Network("softmax", SoftmaxRegression, size=32)
