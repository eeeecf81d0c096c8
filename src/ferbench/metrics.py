"""Metrics of class probabilities, and of a confusion matrix whose rows are the true classes.

An undefined metric, such as the recall of a class without samples, is NaN.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

# The scores of a confusion matrix use NumPy, and the tests compare them with scikit-learn's.
# Importing `sklearn.metrics` takes 0.5 s, which would nearly double the start of `ferbench score`.


def confusion_matrix(actual: Iterable, predicted: Iterable, classes: Iterable) -> np.ndarray:
    """Count the samples for each pair of true and predicted class.

    Parameters
    ----------
    actual, predicted : iterable
        The true and the predicted label of each sample.
    classes : iterable
        Every label that occurs, in the order of the rows and columns.

    Returns
    -------
    ndarray of int, shape (classes, classes)
        Rows are true classes and columns are predicted classes.
    """
    class_indices = {label: index for index, label in enumerate(classes)}
    rows, columns = (
        np.array([class_indices[label] for label in labels], dtype=int)
        for labels in (actual, predicted)
    )
    class_count = len(class_indices)
    return np.bincount(rows * class_count + columns, minlength=class_count * class_count).reshape(
        class_count, class_count
    )


def accuracy(confusion: ArrayLike) -> float:
    """Compute the fraction of correct predictions, pooled over samples, not averaged over folds.

    Parameters
    ----------
    confusion : array-like, shape (classes, classes)
        Counts, as from `confusion_matrix`.

    Returns
    -------
    float
        From 0 to 1, or NaN if there are no samples.
    """
    counts = _validate_confusion(confusion)
    return float(_divide_or_nan(counts.trace(), counts.sum()))


def recalls(confusion: ArrayLike) -> np.ndarray:
    """Return each class's recall, shape (classes,); NaN for a class without samples."""
    counts = _validate_confusion(confusion)
    return _divide_or_nan(counts.diagonal(), counts.sum(axis=1))


def precisions(confusion: ArrayLike) -> np.ndarray:
    """Return each class's precision, shape (classes,); NaN for a class that is never predicted."""
    return recalls(_validate_confusion(confusion).T)


def f1_scores(confusion: ArrayLike) -> np.ndarray:
    """Return each class's F1, shape (classes,); NaN for a class that never occurs."""
    counts = _validate_confusion(confusion)
    return _divide_or_nan(2 * counts.diagonal(), counts.sum(axis=0) + counts.sum(axis=1))


def uar(confusion: ArrayLike) -> float:
    """Compute the unweighted average recall (UAR), also called balanced accuracy.

    Parameters
    ----------
    confusion : array-like, shape (classes, classes)
        Counts, with the true classes as rows.

    Returns
    -------
    float
        The mean recall of the classes that have samples, from 0 to 1.
    """
    return _average_defined(recalls(confusion))


def macro_f1(confusion: ArrayLike) -> float:
    """Compute the unweighted F1 (UF1).

    Parameters
    ----------
    confusion : array-like, shape (classes, classes)
        Counts, as from `confusion_matrix`.

    Returns
    -------
    float
        The mean F1 of the classes that occur as a label or as a prediction, from 0 to 1.
    """
    return _average_defined(f1_scores(confusion))


def chance_agreement(confusion: ArrayLike) -> float:
    """Return the expected accuracy of random predictions with the same class frequencies."""
    counts = _validate_confusion(confusion)
    return float(_divide_or_nan(counts.sum(axis=0) @ counts.sum(axis=1), counts.sum() ** 2))


def kappa(confusion: ArrayLike) -> float:
    """Compute Cohen's kappa: (accuracy - chance) / (1 - chance).

    Parameters
    ----------
    confusion : array-like, shape (classes, classes)
        Counts, as from `confusion_matrix`.

    Returns
    -------
    float
        From -1 to 1, or NaN if the chance agreement is 1 or there are no samples.
    """
    chance = chance_agreement(confusion)
    return float(_divide_or_nan(accuracy(confusion) - chance, 1 - chance))


def class_kappas(confusion: ArrayLike) -> np.ndarray:
    """Return each class's one-vs-rest Cohen's kappa, shape (classes,)."""
    counts = _validate_confusion(confusion)
    true_positives = counts.diagonal()
    false_negatives, false_positives = (
        counts.sum(axis=1) - true_positives,
        counts.sum(axis=0) - true_positives,
    )
    true_negatives = counts.sum() - true_positives - false_negatives - false_positives
    return np.array(
        [
            kappa(table)
            for table in np.stack(
                [true_positives, false_negatives, false_positives, true_negatives], 1
            ).reshape(-1, 2, 2)
        ]
    )


def discrepancy(confusion: ArrayLike) -> float:
    """Compute the spread of the one-vs-rest kappas of the classes, after Wang et al. 2014.

    Parameters
    ----------
    confusion : array-like, shape (classes, classes)
        Counts, as from `confusion_matrix`.

    Returns
    -------
    float
        The sample standard deviation (``ddof=1``) of the defined kappas, or NaN if fewer than two
        are defined.
    """
    kappas = class_kappas(confusion)
    kappas = kappas[~np.isnan(kappas)]
    return float(kappas.std(ddof=1)) if len(kappas) > 1 else np.nan


def auc(y_true: np.ndarray, y_prob: np.ndarray) -> float:
    """Compute the macro-averaged one-vs-rest area under the ROC curve. A tie counts half.

    Parameters
    ----------
    y_true : ndarray of int, shape (samples,)
        The index of each sample's true class.
    y_prob : ndarray of float, shape (samples, classes)
        The predicted probabilities.

    Returns
    -------
    float
        The mean over the classes that have both positive and negative samples.
    """
    from sklearn.metrics import roc_auc_score

    masks = (y_true == class_index for class_index in range(y_prob.shape[1]))
    areas = [
        roc_auc_score(is_positive, scores)
        for is_positive, scores in zip(masks, y_prob.T, strict=True)
        if is_positive.any() and not is_positive.all()
    ]
    return _average_defined(np.array(areas))


def calibration_error(y_true: np.ndarray, y_prob: np.ndarray, bins: int = 15) -> float:
    """Compute the expected calibration error (ECE) of Guo et al. 2017.

    Parameters
    ----------
    y_true, y_prob : ndarray
        See `auc`.
    bins : int
        The number of equal-width confidence bins.

    Returns
    -------
    float
        The absolute difference between confidence and accuracy in each bin, averaged with the bins'
        sample counts as weights.
    """
    confidence = y_prob.max(axis=1)
    gaps = (y_prob.argmax(axis=1) == y_true) - confidence
    bin_indices = np.ceil(confidence * bins).astype(int)
    return float(_divide_or_nan(abs(np.bincount(bin_indices, gaps)).sum(), len(y_true)))


def log_loss(y_true: np.ndarray, y_prob: np.ndarray) -> float:
    """Compute the mean cross-entropy, with probabilities clipped to at least 1e-15.

    Parameters
    ----------
    y_true, y_prob : ndarray
        See `auc`.

    Returns
    -------
    float
        The loss in nats.
    """
    # scikit-learn's `log_loss` clips at the dtype's epsilon, so a confident error would cost
    # 16 in float32 and 36 in float64. Networks also select their epoch by this value.
    return _average_defined(-np.log(y_prob[np.arange(len(y_true)), y_true].clip(1e-15)))


def _validate_confusion(confusion: ArrayLike) -> np.ndarray:
    counts = np.asarray(confusion, dtype=float)
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1] or not (counts >= 0).all():
        raise ValueError(
            f"confusion must be a square matrix of non-negative counts, "
            f"got shape {counts.shape} and minimum {counts.min(initial=np.inf):g}."
        )
    return counts


def _divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Divide elementwise, with NaN where ``denominator`` is 0."""
    return np.divide(numerator, np.where(denominator, denominator, np.nan))


def _average_defined(values: np.ndarray) -> float:
    """Return the mean of the values that are not NaN; NaN, without a warning, if there are none."""
    defined = values[~np.isnan(values)]
    return float(_divide_or_nan(defined.sum(), len(defined)))
