"""Time to a validation accuracy on FER2013: `cnn` against a standard PyTorch loop, on all cores.

Both train the same layers with the same augmentation, in channels-last format, and in bfloat16 if
the processor supports it. `cnn` trains for eight epochs. The baseline restarts with longer
schedules until it reaches the same accuracy, and only its last run counts. A narrow network keeps
the total time to 10 to 25 minutes.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from ferbench.io.feature_store import write_features
from ferbench.models.networks.samples import Samples

INPUT_SHAPE, WIDTH, EPOCHS = (1, 48, 48, 1), 32, 8
BASELINE_LEARNING_RATE = 0.4
"""The best of 0.05, 0.1, 0.2 and 0.4 in runs of three epochs."""


def make_samples(paths: list[Path], store_path: Path) -> Samples:
    """Write the images to a feature store, and label each by the name of its directory."""
    rows = ((path.name, cv2.imread(path, cv2.IMREAD_GRAYSCALE).ravel()) for path in paths)
    write_features(store_path, {"descriptor": "pixels", "parameters": {}}, rows)
    classes, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    return Samples(store_path, INPUT_SHAPE, [*classes], [path.name for path in paths], [], labels)


def train_ferbench(training: Samples, epochs: int):
    """Train `Cnn` with its built-in training loop, and return it."""
    from ferbench.models.networks.cnn import Cnn

    model = Cnn(len(training.classes), INPUT_SHAPE, 0, epochs, WIDTH)
    list(model.fit(training, training, Path(), 0))
    return model


def train_baseline(training: Samples, epochs: int, learning_rate: float = BASELINE_LEARNING_RATE):
    """Train `Cnn` with a `DataLoader` and Nesterov SGD on a one-cycle schedule, and return it."""
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    from ferbench.models.networks.augmentation import augment_faces
    from ferbench.models.networks.cnn import Cnn

    model = Cnn(len(training.classes), INPUT_SHAPE, 0, epochs, WIDTH)
    faces, generator = training.faces(range(len(training))), torch.Generator().manual_seed(0)
    dataset = TensorDataset(model._standardize_faces(faces), torch.from_numpy(training.labels))
    loader = DataLoader(dataset, 128, shuffle=True, drop_last=True)
    optimizer = torch.optim.SGD(
        model.module.parameters(), learning_rate, 0.9, weight_decay=5e-4, nesterov=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, epochs * len(loader))
    for _ in range(epochs):
        for batch, labels in loader:
            logits = model._compute_logits(augment_faces(batch, epochs / 80, generator))
            y_true = labels.to(logits.device)
            torch.nn.functional.cross_entropy(logits, y_true, label_smoothing=0.1).backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    return model


def time_training(
    train_model, training: Samples, validation: Samples, *settings
) -> tuple[float, float]:
    """Train a model and evaluate it.

    Parameters
    ----------
    train_model : callable
        `train_ferbench` or `train_baseline`.
    training, validation : Samples
        The training and the validation set.
    *settings
        Further arguments of ``train_model``.

    Returns
    -------
    seconds : float
        The wall time of training.
    accuracy : float
        Validation accuracy, with horizontal flips as the only test-time augmentation.
    """
    start = time.perf_counter()
    model = train_model(training, *settings)
    seconds, model._zooms = time.perf_counter() - start, (1.0,)
    scores = np.concatenate([model.scores(faces) for faces, _ in validation.batches(256)])
    return seconds, (scores.argmax(axis=1) == validation.labels).mean()


def run_benchmark(quick: bool = False) -> Iterator[dict]:
    """Yield the table row of training, if FERBENCH_FER2013 is set and PyTorch is installed."""
    if not ((directory := os.environ.get("FERBENCH_FER2013")) and find_spec("torch")):
        return
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as temporary_directory:
        splits = [
            make_samples(
                sorted(Path(directory).rglob(f"{split}_*.jpg")),
                Path(temporary_directory, f"{split}.h5"),
            )
            for split in ("Training", "PublicTest")
        ]
        (ferbench_seconds, target_accuracy), attempts = (
            time_training(train_ferbench, *splits, 3 if quick else EPOCHS),
            [],
        )
        for epochs in (2, 3, 4, 6) if quick else (8, 12, 16, 24):
            baseline_seconds, accuracy = time_training(train_baseline, *splits, epochs)
            attempts.append(f"{accuracy:.1%} in {epochs} epochs and {baseline_seconds:.0f} s")
            if accuracy >= target_accuracy:
                break
    yield {
        "task": f"Training `cnn` of width {WIDTH} to {target_accuracy:.1%} "
        "on FER2013's validation part",
        "baseline": "a PyTorch loop with a DataLoader",
        "ferbench_seconds": ferbench_seconds,
        "baseline_seconds": baseline_seconds,
        "min_speedup": 2,
        "note": f"the loop reaches {', '.join(attempts)}",
    }
