"""A network plugin in NumPy: softmax regression on an image's magnitude spectrum.

Every call of `fit` is logged to seen.jsonl in the working directory. If a file named `kill`
exists there, training removes it and sends itself SIGKILL after three epochs.
"""

import json
import os
import signal
from pathlib import Path

import numpy as np
from scipy.special import softmax

from ferbench import Network


def log_fit_call(**fields):
    with Path("seen.jsonl").open("a") as file:
        print(json.dumps(fields), file=file)


def compute_spectra(faces):
    """Return the L2-normalized magnitude spectrum of each sample's last frame, one per row."""
    magnitudes = np.abs(np.fft.rfft2(faces[:, -1].mean(axis=-1) - 128)).reshape(len(faces), -1)
    return magnitudes / np.linalg.norm(magnitudes, axis=1, keepdims=True)


class SoftmaxRegression:
    """Implements the network hooks. The weights are corrupted from `diverge_from_epoch` on."""

    def __init__(self, classes, shape, seed, epochs=6, learning_rate=2.0, diverge_from_epoch=99):
        self.seed, self.epochs = seed, epochs
        self.learning_rate, self.diverge_from_epoch = learning_rate, diverge_from_epoch
        self.weights = np.zeros((shape[1] * (shape[2] // 2 + 1), classes))
        self.momentum = np.zeros_like(self.weights)

    def fit(self, training, validation, folder, done):
        splits = {"training": training, "validation": validation}
        log_fit_call(
            **{name: sorted(set(samples.subjects)) for name, samples in splits.items()},
            done=done,
            shape=training[0][0].shape,
            threads=os.environ.get("OMP_NUM_THREADS"),
            scratch=(folder / "scratch").exists(),
        )
        (folder / "scratch").touch()
        for epoch in range(done, self.epochs):
            if epoch == 3 and Path("kill").exists():
                Path("kill").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            for faces, labels in training.batches(5, [self.seed, epoch]):
                errors = softmax(self.scores(faces), axis=1) - np.eye(len(training.classes))[labels]
                self.momentum = 0.5 * self.momentum + compute_spectra(faces).T @ errors
                self.weights -= self.learning_rate * self.momentum / len(faces)
            if epoch >= self.diverge_from_epoch:
                self.weights = -1e3 * np.abs(self.weights)
            yield {"loss": np.abs(errors).mean()}

    def scores(self, faces):
        return compute_spectra(faces) @ self.weights

    def get_state(self):
        return {"weights": self.weights, "training.momentum": self.momentum}

    def set_state(self, state):
        self.weights = state["weights"]
        self.momentum = state.get("training.momentum", self.momentum)


PLAIN = Network(
    "plain", SoftmaxRegression, size=64, colour=True, frames=8, threads=2, mem_mb=321, minutes=7
)
